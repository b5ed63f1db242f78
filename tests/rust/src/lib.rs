//! The one Rust integration-test binary.
