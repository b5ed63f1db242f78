//! Webhooks, signed as the Standard Webhooks specification has it, so that its libraries can verify them.

use std::time::Duration;

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header;
use sandlot_control::{Channel, Control, Notice, Undelivered, required_secret};
use sandlot_core::{Event, EventKind, Invalid, check_name, is_private};
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use sha2::Sha256;
use url::Url;

use crate::{Waiting, client_for, retry_after};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    /// `https`, unless the host is this machine. The signing secret comes from `SANDLOT_WEBHOOK_<NAME>_SECRET`.
    #[schemars(with = "String")]
    pub url: Url,
    /// The kinds of event to send. Defaults to all that somebody would be mailed about.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub events: Vec<EventKind>,
}

impl WebhookConfig {
    /// Checks all but the secret.
    pub fn validate(&self, name: &str) -> Result<(), Invalid> {
        check_name(name).map_err(|problem| Invalid::new(format!("webhooks.{name}"), problem))?;
        if !is_private(&self.url) || !self.url.scheme().starts_with("http") {
            return Err(Invalid::new(format!("webhooks.{name}.url"), "give an https address"));
        }
        Ok(())
    }

    fn wants(&self, event: &Event) -> bool {
        if self.events.is_empty() { event.kind.is_news() } else { self.events.contains(&event.kind) }
    }
}

fn channel_name(webhook: &str) -> String {
    format!("webhook/{webhook}")
}

pub struct Webhook {
    name: String,
    config: WebhookConfig,
    signer: Hmac<Sha256>,
    client: reqwest::Client,
}

impl Webhook {
    pub fn new(name: &str, config: &WebhookConfig) -> Result<Self, Invalid> {
        config.validate(name)?;
        let key = format!("webhooks.{name}");
        let variable = format!("SANDLOT_WEBHOOK_{}_SECRET", name.to_uppercase().replace('-', "_"));
        let secret = required_secret(&key, &variable)?;
        let bytes = BASE64_STANDARD
            .decode(secret.expose_secret().trim_start_matches("whsec_"))
            .ok()
            .filter(|bytes| bytes.len() >= 24);
        let bytes = bytes.ok_or_else(|| {
            Invalid::new(&variable, "give at least 24 random bytes in base64, as `openssl rand -base64 32` prints")
        })?;
        let client = client_for(&config.url).timeout(Duration::from_secs(15));
        Ok(Self {
            name: channel_name(name),
            config: config.clone(),
            signer: Hmac::new_from_slice(&bytes).expect("HMAC takes a key of any length"),
            client: client.build().map_err(|error| Invalid::new(&key, error.to_string()))?,
        })
    }

    pub fn waiting(name: &str, config: WebhookConfig, why: Invalid) -> Waiting {
        Waiting::new(&channel_name(name), move |event| config.wants(event), why)
    }
}

#[async_trait]
impl Channel for Webhook {
    fn name(&self) -> &str {
        &self.name
    }

    fn wants(&self, event: &Event) -> bool {
        self.config.wants(event)
    }

    async fn deliver(&self, control: &Control, notice: &Notice) -> Result<(), Undelivered> {
        let Notice { event, lease, title, url, .. } = notice;
        let data = serde_json::json!({"title": title, "url": url, "event": event, "lease": lease});
        let body = serde_json::json!({"type": event.kind, "timestamp": event.at, "data": data}).to_string();
        let (id, sent) = (format!("event_{}_{}", event.number, event.at.as_millisecond()), control.now().as_second());
        let signature = self.signer.clone().chain_update(format!("{id}.{sent}.{body}")).finalize().into_bytes();
        let request = self.client.post(self.config.url.clone()).header(header::CONTENT_TYPE, "application/json");
        let request = request.header("webhook-id", id).header("webhook-timestamp", sent);
        let reply = request
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)))
            .body(body)
            .send()
            .await;
        // The address may hold a secret of its own, so it stays out of errors.
        let reply = reply.map_err(|error| Undelivered::Later {
            why: format!("it could not be reached: {}", error.without_url()),
            after: None,
        })?;
        let why = format!("it answered {}", reply.status());
        match reply.status().as_u16() {
            200..300 => Ok(()),
            410 => Err(Undelivered::Never(why)),
            _ => Err(Undelivered::Later { why, after: retry_after(reply.headers()) }),
        }
    }
}
