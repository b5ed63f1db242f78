//! Lends GCP projects.
