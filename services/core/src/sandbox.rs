use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Tier, new_id};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SandboxState {
    Creating,
    Preparing,
    Ready,
    Leased,
    /// Waiting for, or under, a wipe.
    Dirty,
    /// Wiped once, and waiting for the second pass.
    Settling,
    Quarantined,
    Closing,
    Closed,
}

/// An account or project in the pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sandbox {
    /// sandlot's own name for it, which exists before the cloud's does.
    pub key: String,
    pub cloud: String,
    /// The account or project id.
    pub id: Option<String>,
    pub shelf: String,
    pub state: SandboxState,
    /// When it entered its state.
    pub since: Timestamp,
    pub created_at: Timestamp,
    /// The lease that holds it, from lending until a clean wipe.
    pub lease: Option<String>,
    pub last_lease: Option<String>,
    pub history: Option<History>,
    /// Why an admin keeps it from being wiped.
    pub hold: Option<String>,
    /// Whether the cloud's own record shows the hold.
    pub hold_marked: bool,
    /// Why an admin set it aside. It is not lent again until they release it.
    pub set_aside: Option<String>,
    /// A lease that only the cloud's record shows, as after a restore from an older backup.
    pub lost_lease: Option<LostLease>,
    /// It existed before it joined the pool.
    pub adopted: bool,
    /// Adopted, and not yet taken over in the cloud.
    pub adopting: bool,
    /// What it is waiting for, or what went wrong.
    pub note: Option<String>,
    /// The cloud will not go on with it for now, so making more would be in vain.
    pub blocked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LostLease {
    pub id: String,
    pub expires_at: Timestamp,
}

/// Whose traces the cloud still shows in a sandbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub team: String,
    pub tier: Tier,
    /// When the last lease was wiped. `None` while it lasts.
    pub left_at: Option<Timestamp>,
}

impl Sandbox {
    pub fn new(cloud: &str, shelf: &str, now: Timestamp) -> Self {
        Self {
            key: new_id(),
            cloud: cloud.into(),
            id: None,
            shelf: shelf.into(),
            state: SandboxState::Creating,
            since: now,
            created_at: now,
            lease: None,
            last_lease: None,
            history: None,
            hold: None,
            hold_marked: false,
            set_aside: None,
            lost_lease: None,
            adopted: false,
            adopting: false,
            note: None,
            blocked: false,
        }
    }

    pub fn enter(&mut self, state: SandboxState, now: Timestamp) {
        if self.state != state {
            (self.state, self.since) = (state, now);
        }
        (self.note, self.blocked) = (None, false);
    }

    pub fn waits_for_admin(&self) -> bool {
        self.state == SandboxState::Quarantined || self.hold.is_some() || self.blocked
    }

    /// The name that people know it by.
    pub fn name(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.key)
    }
}
