//! Mail and signed webhooks.
