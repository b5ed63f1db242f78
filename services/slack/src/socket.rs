//! Deliveries over Socket Mode: a WebSocket that sandlot opens, so that it needs no public address.

use std::{error::Error, time::Duration};

use futures::{SinkExt, StreamExt, stream::FuturesUnordered};
use reqwest::header;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};

use crate::{App, dispatch::Kind};

/// Slack pings every few seconds, so this much silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(60);

type Failure = Box<dyn Error + Send + Sync>;

impl App {
    /// Slack drops each connection now and then, so this never returns.
    pub(crate) async fn listen(&self) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let outcome = self.converse().await;
            failures = if outcome.is_ok() || began.elapsed() > SILENCE { 0 } else { (failures + 1).min(8) };
            if let Err(error) = outcome {
                tracing::warn!(%error, "the connection to Slack broke");
            }
            tokio::time::sleep(Duration::from_millis(125 << failures)).await;
        }
    }

    /// Through the HTTP client, so that it takes the same proxy as every other call.
    async fn connect(&self) -> Result<WebSocketStream<reqwest::Upgraded>, Failure> {
        let url = self.slack.api.socket_url(&self.slack.inbound_secret).await?;
        let request = self.slack.api.client.get(url.as_str().replacen("ws", "http", 1));
        let request = request.header(header::CONNECTION, "Upgrade").header(header::UPGRADE, "websocket");
        let request =
            request.header(header::SEC_WEBSOCKET_VERSION, "13").header(header::SEC_WEBSOCKET_KEY, generate_key());
        let stream = async { request.send().await?.error_for_status()?.upgrade().await }
            .await
            .map_err(reqwest::Error::without_url)?;
        Ok(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
    }

    async fn converse(&self) -> Result<(), Failure> {
        let mut socket = tokio::time::timeout(SILENCE, self.connect()).await??;
        let (mut answers, mut open) = (FuturesUnordered::new(), true);
        while open || !answers.is_empty() {
            tokio::select! {
                Some(answer) = answers.next() => socket.send(Message::text(answer)).await?,
                frame = tokio::time::timeout(SILENCE, socket.next()), if open => {
                    let Message::Text(text) = frame?.ok_or("Slack closed it")?? else { continue };
                    let envelope: Value = serde_json::from_str(&text)?;
                    open = envelope["type"] != "disconnect";
                    if envelope["envelope_id"].is_string() {
                        answers.push(self.acknowledge(envelope));
                    }
                }
            }
        }
        Ok(())
    }

    async fn acknowledge(&self, mut envelope: Value) -> String {
        let mut answer = json!({"envelope_id": envelope["envelope_id"]});
        let kind = match envelope["type"].as_str() {
            Some("slash_commands") => Kind::Command,
            Some("interactive") => Kind::Interaction,
            _ => Kind::Event,
        };
        if let Some(payload) = self.receive(kind, envelope["payload"].take()).await {
            answer["payload"] = payload;
        }
        answer.to_string()
    }
}
