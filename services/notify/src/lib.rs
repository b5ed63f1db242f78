//! Mail and signed webhooks. Both are channels: the outbox decides when they send, and tries again until they have.

mod mail;
mod webhook;

pub use crate::{
    mail::{Mail, MailConfig},
    webhook::{Webhook, WebhookConfig},
};
