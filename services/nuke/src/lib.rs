//! The AWS cleaner: client, catalog and engine.
