//! People who have signed in, and the tokens that stand for them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Money;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Person {
    /// A verified address or, for somebody without one, their `subject`.
    pub name: String,
    /// `issuer#sub`, which is what proves who signs in.
    pub subject: String,
    /// As of `seen_at`.
    pub groups: Vec<String>,
    pub seen_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TokenKind {
    /// Acts as its holder.
    Personal,
    /// Acts under a name of its own, and reaches only the leases that it made.
    Agent,
    Session,
    LoginLink,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AdminRight {
    #[default]
    Never,
    /// For as long as the holder is an admin.
    Inherited,
    /// Given on the server.
    Granted,
}

impl AdminRight {
    pub fn holds(self, holder_is_admin: bool) -> bool {
        self == Self::Granted || (self == Self::Inherited && holder_is_admin)
    }
}

/// Limits on one CI or agent identity.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Caps {
    pub max_open_leases: u32,
    /// The most that its leases of the last 24 hours may commit.
    pub daily_budget: Money,
}

impl Default for Caps {
    fn default() -> Self {
        Self { max_open_leases: 3, daily_budget: Money::dollars(100) }
    }
}

/// All about a token but its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub kind: TokenKind,
    /// The person who answers for it. It never reaches further than they do.
    pub holder: String,
    pub label: String,
    pub admin: AdminRight,
    /// Empty means all of the holder's.
    pub teams: Vec<String>,
    /// Empty means all.
    pub templates: Vec<String>,
    /// For an agent's token.
    pub caps: Option<Caps>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}
