//! Mail and signed webhooks. Both are channels: the outbox decides when they send, and tries again until they have.

mod mail;
mod webhook;

pub use crate::{
    mail::{Mail, MailConfig},
    webhook::{Webhook, WebhookConfig},
};

/// Whether traffic to `url` never leaves this machine, and so needs no TLS.
fn is_local(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
