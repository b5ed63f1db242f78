//! The failures that a script would tell apart.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// The same status that the argument parser gives.
    BadInput = 2,
    SignedOut = 3,
    Forbidden = 4,
    NotFound = 5,
    WrongState = 6,
    /// Worth trying again.
    Unavailable = 7,
    TimedOut = 8,
    /// As a shell has it.
    CannotExecute = 126,
    NoSuchCommand = 127,
}

/// `run` passes on its command's status, so its own failures keep to the one that `env` and `timeout` use.
const RUN_FAILED: u8 = 125;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    kind: Kind,
    message: String,
}

impl Kind {
    pub fn because(self, message: impl Into<String>) -> anyhow::Error {
        Failure { kind: self, message: message.into() }.into()
    }

    pub fn is(self, error: &anyhow::Error) -> bool {
        error.downcast_ref::<Failure>().is_some_and(|failure| failure.kind == self)
    }
}

impl Failure {
    pub fn exit_status(error: &anyhow::Error, wraps_a_command: bool) -> u8 {
        let status = error.downcast_ref::<Self>().map_or(1, |failure| failure.kind as u8);
        if wraps_a_command { status.max(RUN_FAILED) } else { status }
    }
}
