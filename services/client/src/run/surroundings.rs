//! The command's environment: each place where an SDK looks for credentials is emptied, or leads to the lease's.
//!
//! This prevents accidents. It is no jail: the command can still read the caller's files.

use std::{ffi::OsString, fs};

use anyhow::{Context, Result};
use sandlot_core::view::LeaseView;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use super::relay::{self, Relay};
use crate::{
    credentials::{Credentials, own_identity_in_any_cloud, set_here},
    identity::variable,
};

/// What would let the command act as its caller in sandlot, or belongs to an outer run.
const SANDLOT_IDENTITY: [&str; 3] = ["SANDLOT_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_", "SANDLOT_OUTPUT_"];
const GCLOUD_TOKEN: &str = "gcloud-token";

pub struct Surroundings {
    /// Only its owner can enter it.
    folder: TempDir,
    variables: Vec<(String, OsString)>,
}

impl Surroundings {
    pub fn new(relay: &Relay, credentials: &Credentials) -> Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("sandlot-run-").permissions(private).tempdir();
        let folder = folder.context("no temporary folder can be made")?;
        let file = |name: &str, text: &str| {
            let path = folder.path().join(name);
            fs::write(&path, text).map(|()| OsString::from(path))
        };
        let no_aws_keys = file("aws-credentials", "")?;
        let mut variables = vec![
            ("AWS_CONFIG_FILE", file("aws-config", "[default]\n")?),
            ("AWS_SHARED_CREDENTIALS_FILE", no_aws_keys.clone()),
            // Where older SDKs for Java, Python and JavaScript look, or what makes them heed the two above.
            ("AWS_CREDENTIAL_PROFILES_FILE", no_aws_keys.clone()),
            ("BOTO_CONFIG", no_aws_keys),
            ("AWS_SDK_LOAD_CONFIG", "1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("CLOUDSDK_CONFIG", folder.path().join("gcloud").into()),
            ("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false".into()),
            (relay::URL_VARIABLE, (&relay.url).into()),
            (relay::SECRET_VARIABLE, (&relay.secret).into()),
        ];
        match credentials {
            Credentials::Aws(_) => variables.extend([
                ("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/aws", relay.url).into()),
                ("AWS_CONTAINER_AUTHORIZATION_TOKEN", (&relay.secret).into()),
                // Google's libraries stop at a file that they cannot use, and look no further.
                ("GOOGLE_APPLICATION_CREDENTIALS", file("no-gcp-credentials-in-an-aws-sandbox", "")?),
            ]),
            Credentials::Gcp(_) => {
                // Of Google's kinds of user credentials, the one whose token address all libraries honour.
                let account = json!({
                    "type": "external_account_authorized_user",
                    "audience": "sandlot",
                    "token_url": format!("{}/gcp", relay.url),
                    "refresh_token": relay.secret,
                    "client_id": "sandlot",
                    "client_secret": "sandlot",
                });
                variables.extend([
                    ("GOOGLE_APPLICATION_CREDENTIALS", file("gcp-credentials.json", &account.to_string())?),
                    ("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", folder.path().join(GCLOUD_TOKEN).into()),
                ]);
            }
        }
        // The relay's secret must not travel to a proxy.
        match variable("no_proxy").or(variable("NO_PROXY")) {
            Some(hosts) if hosts == "*" => {}
            hosts => {
                let hosts = hosts.map_or("127.0.0.1".into(), |hosts| format!("{hosts},127.0.0.1"));
                variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name, (&hosts).into())));
            }
        }
        let place = credentials.place().into_iter().map(|(name, value)| (name, value.into()));
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value)).chain(place).collect();
        let surroundings = Self { folder, variables };
        surroundings.renew(credentials).map(|()| surroundings)
    }

    /// gcloud reads a file each time that it starts, and must never find half of it.
    pub fn renew(&self, credentials: &Credentials) -> Result<()> {
        if let Credentials::Gcp(token) = credentials {
            let draft = self.folder.path().join("draft");
            fs::write(&draft, &token.access_token)?;
            fs::rename(draft, self.folder.path().join(GCLOUD_TOKEN))?;
        }
        Ok(())
    }

    pub fn apply(&self, command: &mut Command, server: &str, lease: &LeaseView) {
        for name in [own_identity_in_any_cloud(), set_here(&SANDLOT_IDENTITY)].concat() {
            command.env_remove(name);
        }
        let outputs = lease.outputs.iter().map(|(name, value)| {
            let name = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            (format!("SANDLOT_OUTPUT_{name}"), value)
        });
        command.envs(self.variables.iter().cloned()).envs(outputs).envs([
            ("SANDLOT_URL", server),
            ("SANDLOT_LEASE", &lease.id),
            ("SANDLOT_SANDBOX", lease.sandbox_id.as_deref().unwrap_or_default()),
        ]);
    }
}
