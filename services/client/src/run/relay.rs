//! Hands the lease's present credentials to the command, on loopback, in the ways that SDKs already renew theirs.
//!
//! So the command needs no sandlot token, and gets nothing more once this process is gone. Every request must show a
//! secret, which keeps out the machine's other users and the pages in its browser.

use std::{collections::HashMap, net::Ipv4Addr, sync::Arc};

use anyhow::Result;
use axum::{
    Form, Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    routing::{get, post},
};
use jiff::Timestamp;
use sandlot_core::Span;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, sync::watch};

use crate::{
    api::{http_client, send},
    credentials::Credentials,
    identity::variable,
};

pub const URL_VARIABLE: &str = "SANDLOT_RELAY";
pub const SECRET_VARIABLE: &str = "SANDLOT_RELAY_SECRET";

#[derive(Clone)]
pub struct Relay {
    pub url: String,
    pub secret: String,
    current: Arc<watch::Sender<Credentials>>,
}

impl Relay {
    pub async fn start(credentials: Credentials) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let relay = Self {
            url: format!("http://{}", listener.local_addr()?),
            secret: hex::encode(rand::random::<[u8; 32]>()),
            current: Arc::new(watch::Sender::new(credentials)),
        };
        let routes = Router::new().route("/", get(whole)).route("/aws", get(for_aws)).route("/gcp", post(for_gcp));
        tokio::spawn(axum::serve(listener, routes.with_state(relay.clone())).into_future());
        Ok(relay)
    }

    pub fn expires_at(&self) -> Timestamp {
        self.current.borrow().expires_at()
    }

    pub fn replace(&self, credentials: Credentials) {
        self.current.send_replace(credentials);
    }

    /// Digests are compared, so that timing says nothing of the secret.
    fn admit(&self, shown: Option<&[u8]>) -> Result<Credentials, StatusCode> {
        let known = Sha256::digest(shown.unwrap_or_default()) == Sha256::digest(&self.secret);
        known.then(|| self.current.borrow().clone()).ok_or(StatusCode::UNAUTHORIZED)
    }
}

async fn whole(State(relay): State<Relay>, headers: HeaderMap) -> Result<Json<Credentials>, StatusCode> {
    relay.admit(headers.get(AUTHORIZATION).map(|value| value.as_bytes())).map(Json)
}

/// The protocol by which ECS gives a container its role.
async fn for_aws(relay: State<Relay>, headers: HeaderMap) -> Result<Json<Value>, StatusCode> {
    let Json(Credentials::Aws(session)) = whole(relay, headers).await? else { return Err(StatusCode::NOT_FOUND) };
    Ok(Json(json!({
        "AccessKeyId": session.access_key_id,
        "SecretAccessKey": session.secret_access_key,
        "Token": session.session_token,
        "Expiration": session.expiration,
    })))
}

/// OAuth's refresh grant.
async fn for_gcp(
    State(relay): State<Relay>,
    Form(grant): Form<HashMap<String, String>>,
) -> Result<Json<Value>, StatusCode> {
    let Credentials::Gcp(token) = relay.admit(grant.get("refresh_token").map(String::as_bytes))? else {
        return Err(StatusCode::NOT_FOUND);
    };
    // Some libraries take zero for "never expires".
    let lifetime = Span::between(Timestamp::now(), token.expires_at).as_secs().max(1);
    Ok(Json(json!({"access_token": token.access_token, "token_type": "Bearer", "expires_in": lifetime})))
}

/// The credentials of the `sandlot run` that this process is under, if it is under one.
pub async fn relayed_credentials() -> Result<Option<Credentials>> {
    let Some((url, secret)) = variable(URL_VARIABLE).zip(variable(SECRET_VARIABLE)) else { return Ok(None) };
    send(http_client(&url)?.get(&url).header(AUTHORIZATION, secret), "the `sandlot run` above this command").await
}
