//! OpenID Connect's code flow, with PKCE.
//!
//! The ID token is checked with `jsonwebtoken`. The `openidconnect` crate insists that an issuer is a URL, and Google
//! may leave the scheme out.

mod claims;
mod config;

use std::{
    error::Error,
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::Jwk};
use sandlot_core::{Invalid, cloud::Check};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

pub use self::config::OidcConfig;
use self::{
    claims::Vouched,
    config::{Vendor, is_private},
};
use super::Failure;

const SECRET_VARIABLE: &str = "SANDLOT_OIDC_CLIENT_SECRET";
const KEYS_LIFETIME: Duration = Duration::from_secs(3_600);
const ALGORITHMS: [Algorithm; 3] = [Algorithm::RS256, Algorithm::PS256, Algorithm::ES256];

/// One sign-in under way. It lives in a cookie, so any replica can finish it.
pub(super) struct Attempt {
    verifier: String,
    pub next: String,
}

impl Attempt {
    pub fn new(next: &str) -> Self {
        Self { verifier: hex::encode(rand::random::<[u8; 32]>()), next: next.into() }
    }

    pub fn to_cookie(&self) -> String {
        format!("{}.{}", self.verifier, self.next)
    }

    pub fn from_cookie(cookie: &str) -> Option<Self> {
        cookie.split_once('.').map(|(verifier, next)| Self { verifier: verifier.into(), next: next.into() })
    }

    pub fn state(&self) -> String {
        self.digest("state ")
    }

    fn nonce(&self) -> String {
        self.digest("nonce ")
    }

    fn challenge(&self) -> String {
        self.digest("")
    }

    fn digest(&self, purpose: &str) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{purpose}{}", self.verifier)))
    }
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    userinfo_endpoint: Option<Url>,
    jwks_uri: Url,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

struct Discovery {
    metadata: Metadata,
    keys: Vec<Jwk>,
    at: Instant,
}

impl Discovery {
    /// A token may leave its key unnamed where there is only one.
    fn key(&self, id: Option<&str>) -> Option<&Jwk> {
        self.keys.iter().find(|key| key.common.key_id.as_deref() == id || (id.is_none() && self.keys.len() == 1))
    }
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: SecretString,
}

pub(super) struct Provider {
    config: OidcConfig,
    secret: Option<SecretString>,
    redirect_uri: String,
    http: reqwest::Client,
    known: tokio::sync::RwLock<Option<Arc<Discovery>>>,
}

/// What could not be done, and why. The cause is for the operator, and never holds a token or the secret.
pub(super) struct Trouble {
    step: &'static str,
    cause: String,
}

fn trouble(step: &'static str, cause: impl Display) -> Trouble {
    Trouble { step, cause: cause.to_string() }
}

impl From<Trouble> for Failure {
    fn from(Trouble { step, cause }: Trouble) -> Self {
        tracing::warn!(cause, "sign-in failed: could not {step}");
        let message = format!("sandlot could not {step}. Try again; if this goes on, the server's log has the cause.");
        Self::new(StatusCode::BAD_GATEWAY, message)
    }
}

async fn fetch<T: DeserializeOwned>(step: &'static str, request: reqwest::RequestBuilder) -> Result<T, Trouble> {
    let failed = |error: reqwest::Error| {
        let causes = std::iter::successors(Some::<&dyn Error>(&error), |cause| (*cause).source());
        trouble(step, causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    };
    let response = request.send().await.map_err(failed)?;
    let (status, url) = (response.status(), response.url().clone());
    if !status.is_success() {
        let body: Value = response.json().await.unwrap_or_default();
        let said: String = ["error", "error_description"]
            .iter()
            .filter_map(|part| Some(format!(": {}", body[part].as_str()?)))
            .collect();
        return Err(trouble(step, format_args!("{url} answered {status}{said}")));
    }
    response.json().await.map_err(failed)
}

impl OidcConfig {
    /// For `sandlot doctor`. Whether the provider knows the client and its secret shows only in a sign-in.
    pub async fn diagnose(&self, public_url: &str) -> Check {
        let provider = match Provider::new(self.clone(), public_url) {
            Ok(provider) => provider,
            Err(invalid) => return Check::fail("sign-in", format!("{} is wrong", invalid.field), invalid.problem),
        };
        if let Err(trouble) = provider.discover().await {
            return Check::fail("sign-in", trouble.cause, "check oidc.issuer, and that this machine can reach it");
        }
        let found = format!("the provider answers; it must allow the redirect URI {}", provider.redirect_uri);
        match provider.secret {
            Some(_) => Check::pass("sign-in", found),
            None => Check::warn("sign-in", found, format!("set {SECRET_VARIABLE}, unless the client is a public one")),
        }
    }
}

impl Provider {
    /// Makes no request, so sandlot starts while the provider is down.
    pub fn new(config: OidcConfig, public_url: &str) -> Result<Self, Invalid> {
        config.validate().map_err(|invalid| invalid.under("oidc"))?;
        let secret = match config.vendor() {
            Vendor::Google | Vendor::Entra => Some(sandlot_control::required_secret("oidc", SECRET_VARIABLE)?),
            _ => sandlot_control::secret(SECRET_VARIABLE)?,
        };
        let http = reqwest::Client::builder()
            .timeout(Duration::from_secs(10))
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .map_err(|error| Invalid::new("oidc", format!("no HTTPS client can be made for it: {error}")))?;
        Ok(Self { config, secret, redirect_uri: format!("{public_url}/login/callback"), http, known: None.into() })
    }

    pub fn name(&self) -> &'static str {
        match self.config.vendor() {
            Vendor::Google => "Google",
            Vendor::Okta => "Okta",
            Vendor::Entra => "Microsoft",
            Vendor::Keycloak | Vendor::Other => "single sign-on",
        }
    }

    pub async fn authorization_url(&self, attempt: &Attempt) -> Result<Url, Failure> {
        let mut url = self.discovery(|_| true).await?.metadata.authorization_endpoint.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.config.client_id),
            ("redirect_uri", &self.redirect_uri),
            ("scope", &self.config.scope()),
            ("state", &attempt.state()),
            ("nonce", &attempt.nonce()),
            ("code_challenge", &attempt.challenge()),
            ("code_challenge_method", "S256"),
        ]);
        // Only a hint, which keeps personal accounts out of Google's chooser. The claim is what counts.
        match &self.config.domains[..] {
            [] => {}
            [domain] => drop(url.query_pairs_mut().append_pair("hd", domain.trim())),
            _ => drop(url.query_pairs_mut().append_pair("hd", "*")),
        }
        Ok(url)
    }

    pub async fn redeem(&self, code: &str, attempt: &Attempt) -> Result<Vouched, Failure> {
        let known = self.discovery(|_| true).await?;
        let tokens = self.exchange(&known.metadata, code, attempt).await?;
        let token = self.verify(&tokens.id_token, attempt).await?;
        let userinfo = match known.metadata.userinfo_endpoint.clone() {
            Some(url) if claims::is_thin(&self.config, &token) => {
                let request = self.http.get(url).bearer_auth(tokens.access_token.expose_secret());
                fetch("read your profile at the identity provider", request).await?
            }
            _ => Value::Null,
        };
        claims::read(&self.config, &known.metadata.issuer, &token, &userinfo)
            .map_err(|refusal| Failure::new(StatusCode::FORBIDDEN, refusal))
    }

    async fn exchange(&self, metadata: &Metadata, code: &str, attempt: &Attempt) -> Result<Tokens, Trouble> {
        let id = self.config.client_id.as_str();
        let mut request = self.http.post(metadata.token_endpoint.clone());
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &attempt.verifier),
        ];
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        match self.secret.as_ref().map(ExposeSecret::expose_secret) {
            Some(secret) if methods.is_none_or(|methods| methods.iter().any(|way| way == "client_secret_basic")) => {
                let encoded = |text: &str| String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes()));
                request = request.basic_auth(encoded(id), Some(encoded(secret)));
            }
            Some(secret) => form.extend([("client_id", id), ("client_secret", secret)]),
            None => form.push(("client_id", id)),
        }
        fetch("confirm your sign-in with the identity provider", request.form(&form)).await
    }

    async fn verify(&self, id_token: &str, attempt: &Attempt) -> Result<Value, Trouble> {
        let refuse = |cause: &dyn Display| trouble("verify the identity provider's answer", cause);
        let header = jsonwebtoken::decode_header(id_token).map_err(|error| refuse(&error))?;
        if !ALGORITHMS.contains(&header.alg) {
            return Err(refuse(&format_args!("it is signed with {:?}; use RS256, PS256 or ES256", header.alg)));
        }
        // The token came from the provider itself, so nobody else can force a fetch by naming an unknown key.
        let known = self.discovery(|known| known.key(header.kid.as_deref()).is_some()).await?;
        let key = known.key(header.kid.as_deref()).ok_or_else(|| refuse(&"its key is not among the provider's"))?;
        let (issuer, client_id) = (known.metadata.issuer.as_str(), self.config.client_id.as_str());
        let schemeless = issuer.split_once("://").filter(|_| self.config.vendor() == Vendor::Google);
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        rules.set_issuer(&[issuer, schemeless.map_or(issuer, |(_, rest)| rest)]);
        rules.set_audience(&[client_id]);
        rules.validate_nbf = true;
        let decoded = DecodingKey::from_jwk(key).and_then(|key| jsonwebtoken::decode::<Value>(id_token, &key, &rules));
        let claims = decoded.map_err(|error| refuse(&error))?.claims;
        if claims["nonce"] != attempt.nonce() || claims["azp"].as_str().is_some_and(|party| party != client_id) {
            return Err(refuse(&"it was issued for another sign-in or another client"));
        }
        Ok(claims)
    }

    /// The provider's endpoints and keys: fetched hourly, or sooner if they will not do. The last good ones outlast a
    /// failure.
    async fn discovery(&self, will_do: impl Fn(&Discovery) -> bool) -> Result<Arc<Discovery>, Trouble> {
        let known = self.known.read().await.clone();
        if let Some(known) = known.as_ref().filter(|known| known.at.elapsed() < KEYS_LIFETIME && will_do(known)) {
            return Ok(known.clone());
        }
        match self.discover().await {
            Ok(fresh) => Ok(self.known.write().await.insert(Arc::new(fresh)).clone()),
            Err(trouble) => known.ok_or(trouble),
        }
    }

    async fn discover(&self) -> Result<Discovery, Trouble> {
        let (step, issuer) = ("reach the identity provider", self.config.issuer.trim().trim_end_matches('/'));
        let metadata: Metadata =
            fetch(step, self.http.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
        if !metadata.issuer.trim_end_matches('/').eq_ignore_ascii_case(issuer) {
            return Err(trouble(step, format_args!("it calls itself {}; make that oidc.issuer", metadata.issuer)));
        }
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint, &metadata.jwks_uri];
        if let Some(exposed) = endpoints.into_iter().chain(&metadata.userinfo_endpoint).find(|url| !is_private(url)) {
            return Err(trouble(step, format_args!("its endpoint {exposed} does not use HTTPS")));
        }
        let set: Value = fetch(step, self.http.get(metadata.jwks_uri.clone())).await?;
        // Keycloak lists keys for encryption beside those for signing.
        let for_signing = set["keys"].as_array().into_iter().flatten().filter(|key| key["use"] != "enc");
        let keys: Vec<Jwk> = for_signing.filter_map(|key| Jwk::deserialize(key).ok()).collect();
        if keys.is_empty() {
            return Err(trouble(step, "it lists no signing key"));
        }
        Ok(Discovery { metadata, keys, at: Instant::now() })
    }
}
