//! Credentials that outlast a long wipe, and the root user's for undoing a deny-all policy.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sdk_sts::types::PolicyDescriptorType;
use tokio::sync::Mutex;

use super::{CallError, Fault, describe, error::causes};

/// A failure is remembered this long, so that a thousand waiting calls do not each ask again.
const FAILURE_LASTS: Duration = Duration::from_millis(500);

/// The SDK's own cache cannot be told that the service has refused what it holds.
#[derive(Default)]
pub(super) struct Cache(Mutex<Option<(Loaded, Option<SystemTime>)>>);

type Loaded = Result<Credentials, CallError>;

impl Cache {
    pub async fn get(&self, load: impl Future<Output = Loaded>) -> Loaded {
        let mut held = self.0.lock().await;
        if let Some((result, renew_at)) = &*held
            && renew_at.is_none_or(|at| SystemTime::now() < at)
        {
            return result.clone();
        }
        let result = load.await;
        let now = SystemTime::now();
        let renew_at = match &result {
            Ok(keys) => keys.expiry().map(|end| now + end.duration_since(now).unwrap_or_default().mul_f64(0.75)),
            Err(_) => Some(now + FAILURE_LASTS),
        };
        *held = Some((result.clone(), renew_at));
        result
    }

    pub async fn discard(&self, refused: &Credentials) {
        self.0.lock().await.take_if(|(held, _)| held.as_ref() == Ok(refused));
    }
}

pub(super) enum Source {
    Provider(SharedCredentialsProvider),
    /// The SDK's provider for this logs each refusal as a page of debug output.
    Role {
        sts: aws_sdk_sts::Client,
        arn: String,
    },
}

impl Source {
    pub async fn load(&self) -> Loaded {
        let failed = |reason: String| CallError::new(Fault::Credentials, reason);
        match self {
            Self::Provider(provider) => provider
                .provide_credentials()
                .await
                .map_err(|error| failed(format!("no credentials: {}", causes(&error)))),
            Self::Role { sts, arn } => {
                let reply = sts.assume_role().role_arn(arn).role_session_name("sandlot-cleaner").send().await;
                let keys = reply.map_err(|error| describe(&error)).and_then(|reply| session(reply.credentials));
                keys.map_err(|reason| failed(format!("cannot assume {arn}: {reason}")))
            }
        }
    }
}

/// Centralized root access, from the management account.
#[derive(Debug, Clone)]
pub struct RootAccess(aws_sdk_sts::Client);

impl RootAccess {
    pub fn new(management: &SdkConfig) -> Self {
        Self(aws_sdk_sts::Client::new(management))
    }

    /// The account's root user, able to do only `task`, such as `S3UnlockBucketPolicy`.
    pub(super) async fn assume(&self, account: &str, task: &str) -> Loaded {
        let policy = PolicyDescriptorType::builder().arn(format!("arn:aws:iam::aws:policy/root-task/{task}")).build();
        let reply = self.0.assume_root().target_principal(account).task_policy_arn(policy).send().await;
        let keys = reply.map_err(|error| describe(&error)).and_then(|reply| session(reply.credentials));
        keys.map_err(|reason| CallError::new(Fault::Denied, reason).during("AssumeRoot"))
    }
}

fn session(keys: Option<aws_sdk_sts::types::Credentials>) -> Result<Credentials, String> {
    let keys = keys.ok_or("the reply has no credentials")?;
    let expiry = keys.expiration.try_into().ok();
    Ok(Credentials::new(keys.access_key_id, keys.secret_access_key, Some(keys.session_token), expiry, "STS"))
}
