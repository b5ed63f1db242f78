//! Extending, raising, freezing and thawing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Freeze, Lease, LeaseState, StopReason};
use crate::{Invalid, Money, Span};

/// More time, more money, or both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// The time to add.
    pub duration: Option<Span>,
    /// The new budget in all.
    pub budget: Option<Money>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The lease is not in a state for it.
    #[error("{0}")]
    State(String),
}

impl Lease {
    /// The time that an extension is added to. What an early end gave up does not count as used.
    fn time_granted(&self) -> Span {
        let unused = self.stop.as_ref().zip(self.expires_at).map(|(stop, expiry)| Span::between(stop.at, expiry));
        self.duration - unused.unwrap_or_default()
    }

    /// The most time that can still be added.
    pub fn extendable_by(&self) -> Span {
        if self.can_change() { self.terms.max_duration - self.time_granted() } else { Span::ZERO }
    }

    pub fn can_change(&self) -> bool {
        let final_word = |reason| matches!(reason, StopReason::EndedByAdmin | StopReason::HardLimit);
        self.state.holds_work()
            && self.started_at.is_some()
            && !self.stop.as_ref().is_some_and(|stop| final_word(stop.reason))
    }

    /// Whether `change` may be made, and if so whether it needs approval.
    pub fn check_change(&self, change: Change) -> Result<bool, Refusal> {
        if !self.can_change() {
            let why = self.stop.as_ref().map(|stop| format!(" {}", stop.detail)).unwrap_or_default();
            return Err(Refusal::State(format!(
                "This lease is {}, and cannot be extended or raised.{why}",
                self.state
            )));
        }
        let budget = change.budget.filter(|budget| *budget != self.budget);
        if let Some(more) = change.duration {
            self.terms
                .check_duration("duration", if more == Span::ZERO { more } else { self.time_granted() + more })?;
        } else if self.stop.is_some() {
            return Err(Invalid::new("duration", "this lease is over; give it more time to reopen it").into());
        } else if budget.is_none() {
            return Err(Invalid::new("duration", "give more time, or a higher budget").into());
        }
        if let Some(budget) = budget {
            self.terms.check_budget("budget", budget)?;
            let floor = self.budget.max(self.spend.enforced());
            if budget <= floor {
                return Err(Invalid::new("budget", format!("give the new total, which must be above {floor}")).into());
            }
        }
        Ok(self.terms.approval.is_needed(change.duration.map(|more| self.time_granted() + more), budget))
    }

    /// Makes a change that [`Lease::check_change`] has passed.
    pub fn apply(&mut self, change: Change, now: Timestamp) {
        if let Some(more) = change.duration {
            self.duration = self.time_granted() + more;
            let from = if self.stop.take().is_some() { now } else { self.expires_at.unwrap_or(now) };
            self.former_expiry = self.former_expiry.max(self.expires_at);
            (self.expires_at, self.wipe_at, self.warned_of_expiry) = (Some(from + more), None, false);
            if let Some(heartbeat) = &mut self.heartbeat {
                heartbeat.last = now;
            }
        }
        if let Some(budget) = change.budget.filter(|budget| *budget > self.budget) {
            self.budget = budget;
            self.warned_percent = self.percent_passed();
            self.freeze.take_if(|freeze| !freeze.by_admin);
        }
        self.settle_access(now);
    }

    pub fn freeze(&mut self, freeze: Freeze) {
        let now = freeze.at;
        self.freeze = Some(freeze);
        self.settle_access(now);
    }

    /// Lifts an admin's freeze. A lease that is out of money stays frozen for that.
    pub fn thaw(&mut self, now: Timestamp) {
        self.freeze = None;
        self.settle_access(now);
    }

    /// The cloud has let the tenant back in.
    pub fn reopen(&mut self) {
        (self.state, self.reopening, self.note) = (LeaseState::Active, false, None);
        self.unstoppable.clear();
    }

    /// Works out whether the tenant should be in or out, after a change to time, money or the freeze.
    fn settle_access(&mut self, now: Timestamp) {
        self.revision += 1;
        if self.freeze.is_none() && self.spend.enforced() >= self.budget {
            self.freeze = Some(self.budget_freeze(now));
        }
        match (self.is_running(), &self.freeze) {
            (false, _) => {}
            (true, Some(_)) => (self.state, self.reopening) = (LeaseState::Frozen, false),
            (true, None) => self.reopening = self.state != LeaseState::Active,
        }
    }
}
