//! Lease and pool rules, money, time and the Cloud trait.
