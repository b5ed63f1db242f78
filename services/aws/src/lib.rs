//! Lends AWS accounts.
