//! Credentials that outlast a long wipe, and the root user's for undoing a deny-all policy.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sdk_sts::{error::ProvideErrorMetadata, types::PolicyDescriptorType};
use tokio::sync::Mutex;

use super::{CallError, Fault, causes};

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

pub(super) async fn load(provider: &SharedCredentialsProvider) -> Loaded {
    let failed = |error| CallError::new(Fault::Credentials, format!("no credentials: {}", causes(&error)));
    provider.provide_credentials().await.map_err(failed)
}

/// Centralized root access, from the management account.
#[derive(Debug, Clone)]
pub struct RootAccess(aws_sdk_sts::Client);

impl RootAccess {
    pub fn new(management: &SdkConfig) -> Self {
        Self(aws_sdk_sts::Client::new(management))
    }

    /// The account's root user, able to do only `task`, such as `S3UnlockBucketPolicy`.
    pub(super) async fn assume(&self, account: &str, task: &str) -> Result<Credentials, CallError> {
        let policy = PolicyDescriptorType::builder().arn(format!("arn:aws:iam::aws:policy/root-task/{task}")).build();
        let failed = |reason: String| CallError::new(Fault::Denied, reason).during("AssumeRoot");
        let reply = self.0.assume_root().target_principal(account).task_policy_arn(policy).send().await;
        let reply = reply.map_err(|error| failed(error.message().map_or_else(|| causes(&error), str::to_owned)))?;
        let keys = reply.credentials.ok_or_else(|| failed("the reply has no credentials".into()))?;
        let expiry = keys.expiration.try_into().ok();
        Ok(Credentials::new(keys.access_key_id, keys.secret_access_key, Some(keys.session_token), expiry, "AssumeRoot"))
    }
}
