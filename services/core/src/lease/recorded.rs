//! The expiry that the cloud keeps in a tag or label, which outlives a database that has been put back in time.

use jiff::Timestamp;

use super::{Lease, StopReason};
use crate::Span;

/// More than replicas' clocks differ by.
const CLOCK_SLACK: Span = Span::minutes(1);

impl Lease {
    /// `recorded`, if it is later than any expiry that this database has given the lease.
    fn forgotten_expiry(&self, recorded: Option<Timestamp>, expires_at: Timestamp) -> Option<Timestamp> {
        let latest = self.former_expiry.unwrap_or(expires_at).max(expires_at);
        recorded.filter(|recorded| *recorded > latest + CLOCK_SLACK)
    }

    /// What the cloud should record in place of `recorded`: `expires_at`, unless that would erase an extension.
    pub fn expiry_to_record(&self, recorded: Option<Timestamp>, expires_at: Timestamp) -> Timestamp {
        self.forgotten_expiry(recorded, expires_at).unwrap_or(expires_at)
    }

    /// Why the lease must not be wiped yet, if it ran out only because an extension was forgotten.
    pub fn still_promised(&self, recorded: Option<Timestamp>, now: Timestamp) -> Option<String> {
        let expired_at = self.stop.as_ref().filter(|stop| stop.reason == StopReason::Expired)?.at;
        let promised = self.forgotten_expiry(recorded, expired_at).filter(|promised| *promised > now)?;
        Some(format!("lent until {promised:.0}, though its lease expired at {expired_at:.0}"))
    }
}
