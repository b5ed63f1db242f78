//! A lease's credentials, and the variables through which each cloud's tools find them.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::Api;

pub type Variables = BTreeMap<String, String>;

/// The beginnings of the variables that give a tool somebody's identity, or choose among theirs.
const AWS_IDENTITY: [&str; 15] = [
    "AMAZON_ACCESS_KEY",
    "AMAZON_SECRET_",
    "AMAZON_SESSION_TOKEN",
    "AWS_ACCESS_KEY",
    "AWS_ACCOUNT_ID",
    "AWS_BEARER_TOKEN",
    "AWS_CONTAINER_",
    "AWS_CREDENTIAL_",
    "AWS_DEFAULT_PROFILE",
    "AWS_PROFILE",
    "AWS_ROLE_",
    "AWS_SECRET_",
    "AWS_SECURITY_TOKEN",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_",
];
const GCP_IDENTITY: [&str; 17] = [
    "CLOUDSDK_ACTIVE_CONFIG_NAME",
    "CLOUDSDK_AUTH_",
    "CLOUDSDK_BILLING_QUOTA_PROJECT",
    "CLOUDSDK_CORE_ACCOUNT",
    "CLOUDSDK_CORE_PROJECT",
    "GCLOUD_KEYFILE_JSON",
    "GCLOUD_PROJECT",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_BACKEND_",
    "GOOGLE_BILLING_PROJECT",
    "GOOGLE_CLOUD_KEYFILE",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_QUOTA_PROJECT",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_IMPERSONATE_",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
    "GOOGLE_PROJECT",
];

/// The variables of this process that begin with one of `prefixes`.
pub fn set_here(prefixes: &[&str]) -> Vec<String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))).collect()
}

pub fn own_identity_in_any_cloud() -> Vec<String> {
    [set_here(&AWS_IDENTITY), set_here(&GCP_IDENTITY)].concat()
}

/// No `Debug`, as these are secrets.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Credentials {
    Aws(AwsSession),
    Gcp(GcpToken),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AwsSession {
    version: u32,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: String,
    pub expiration: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GcpToken {
    pub access_token: String,
    token_type: String,
    pub expires_at: Timestamp,
    project: String,
    service_account: String,
    environment: Variables,
}

impl Credentials {
    /// For the lease at `path`.
    pub async fn fetch(api: &Api, path: &str, read_only: bool) -> Result<Self> {
        let call = if read_only { "read-only-credentials" } else { "credentials" };
        api.post(&format!("{path}/{call}"), &Variables::new()).await
    }

    pub fn expires_at(&self) -> Timestamp {
        match self {
            Self::Aws(session) => session.expiration,
            Self::Gcp(token) => token.expires_at,
        }
    }

    /// Where the sandbox is. These hold no secret.
    pub fn place(&self) -> Variables {
        let (names, value) = match self {
            Self::Aws(session) => (["AWS_DEFAULT_REGION", "AWS_REGION"], session.region.as_ref()),
            Self::Gcp(token) => (["CLOUDSDK_CORE_PROJECT", "GOOGLE_CLOUD_PROJECT"], Some(&token.project)),
        };
        value.into_iter().flat_map(|value| names.map(|name| (name.to_owned(), value.clone()))).collect()
    }

    /// All that a tool needs until [`Self::expires_at`].
    pub fn variables(&self) -> Variables {
        let mut variables = self.place();
        match self {
            Self::Aws(session) => variables.extend([
                ("AWS_ACCESS_KEY_ID".into(), session.access_key_id.clone()),
                ("AWS_SECRET_ACCESS_KEY".into(), session.secret_access_key.clone()),
                ("AWS_SESSION_TOKEN".into(), session.session_token.clone()),
            ]),
            Self::Gcp(token) => variables.extend(token.environment.clone()),
        }
        variables
    }

    /// The caller's own variables that a tool might prefer to these.
    pub fn rivals(&self) -> Vec<String> {
        let (mut rivals, own) = match self {
            Self::Aws(_) => (set_here(&AWS_IDENTITY), self.variables()),
            Self::Gcp(_) => (set_here(&GCP_IDENTITY), self.variables()),
        };
        rivals.retain(|name| !own.contains_key(name));
        rivals
    }
}
