//! Mail and signed webhooks. Both are channels: the outbox decides when they send, and tries again until they have.

mod http;
mod mail;
mod waiting;
mod webhook;

pub use crate::{
    http::{client_for, retry_after},
    mail::{Mail, MailConfig},
    waiting::Waiting,
    webhook::{Webhook, WebhookConfig},
};
