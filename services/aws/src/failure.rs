//! Failed calls, sorted by what the reconciler should do about them.

use std::error::Error;

use aws_sdk_sts::error::{BuildError, ProvideErrorMetadata, SdkError};
use sandlot_core::cloud::CloudError;

const PASSING: [&str; 10] = [
    "ConcurrentModification",
    "ConflictException",
    "DataUnavailable",
    "ExpiredToken",
    "FinalizingOrganization",
    "Internal",
    "LimitExceededException",
    "PolicyChangesInProgress",
    "RequestTimeout",
    "ServiceException",
];

/// A call through one of the typed clients that did not succeed.
#[derive(Debug, Clone)]
pub struct Failure {
    action: &'static str,
    /// Empty where no answer came.
    code: String,
    message: String,
    status: Option<u16>,
}

impl Failure {
    pub fn new<E: ProvideErrorMetadata + Error + 'static>(action: &'static str, error: &SdkError<E>) -> Self {
        let cause = std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last();
        let message = error.message().map(String::from).or(cause.map(ToString::to_string)).unwrap_or_default();
        Self {
            action,
            code: error.code().unwrap_or_default().into(),
            // Later lines can quote the signed request, session token included.
            message: message.lines().next().unwrap_or_default().chars().take(400).collect(),
            status: error.raw_response().map(|response| response.status().as_u16()),
        }
    }

    /// A listing that cannot be read to its end.
    pub fn endless(action: &'static str) -> Self {
        Self { action, code: String::new(), message: "AWS gave the same page token twice".into(), status: None }
    }

    /// Codes are matched by their start, as services differ on the `Exception` at the end.
    pub fn is(&self, code: &str) -> bool {
        self.code.starts_with(code)
    }

    pub fn is_throttle(&self) -> bool {
        self.is("TooManyRequests") || self.is("Throttling") || self.status == Some(429)
    }

    pub fn is_transient(&self) -> bool {
        self.is_throttle() || self.may_have_worked() || PASSING.iter().any(|code| self.is(code))
    }

    /// AWS did not plainly refuse, so the request may have been carried out.
    pub fn may_have_worked(&self) -> bool {
        self.status.is_none_or(|status| status >= 500) || self.code.is_empty()
    }

    /// How a role or a move that has not yet reached all of AWS shows.
    pub fn is_denial(&self) -> bool {
        self.is("AccessDenied") || self.is("InvalidClientTokenId")
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code.as_str() {
            "" => write!(f, "{} failed: {}", self.action, self.message),
            code => write!(f, "AWS answered {} with {code}: {}", self.action, self.message),
        }
    }
}

impl From<Failure> for CloudError {
    fn from(failure: Failure) -> Self {
        sorted(failure.is_transient(), failure)
    }
}

pub trait During<T> {
    /// Names the call, as IAM does, so that a denial says which permission is missing.
    fn during(self, action: &'static str) -> Result<T, Failure>;
}

impl<T, E: ProvideErrorMetadata + Error + 'static> During<T> for Result<T, SdkError<E>> {
    fn during(self, action: &'static str) -> Result<T, Failure> {
        self.map_err(|error| Failure::new(action, &error))
    }
}

pub trait Unless<T> {
    /// Takes this one error as an answer.
    fn unless(self, code: &str) -> Result<Option<T>, Failure>;
}

impl<T> Unless<T> for Result<T, Failure> {
    fn unless(self, code: &str) -> Result<Option<T>, Failure> {
        match self {
            Err(failure) if failure.is(code) => Ok(None),
            other => other.map(Some),
        }
    }
}

pub fn sorted(transient: bool, error: impl ToString) -> CloudError {
    if transient { CloudError::Transient(error.to_string()) } else { CloudError::Refused(error.to_string()) }
}

pub fn from_cleaner(error: sandlot_nuke::Error) -> CloudError {
    sorted(error.is_transient(), error)
}

pub fn from_call(error: sandlot_nuke::CallError) -> CloudError {
    sorted(error.is_transient(), error)
}

pub fn unbuilt(error: BuildError) -> CloudError {
    CloudError::Refused(format!("a request to AWS is incomplete: {error}"))
}

/// For a member that AWS's models mark optional and that a successful reply always has.
pub fn given<T>(member: Option<T>, what: &str) -> Result<T, CloudError> {
    member.ok_or_else(|| CloudError::Transient(format!("AWS's reply lacks {what}")))
}
