//! What spend does to a lease.

use jiff::Timestamp;

use super::{Freeze, Lease, Stop, StopReason};
use crate::{Money, Span, spend::WARNINGS};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BudgetStep {
    /// The percentage that was passed.
    Warned(u32),
    Frozen,
    Ended,
}

impl Lease {
    /// Acts on the spend so far. It only ever tightens: a lower reading lifts nothing.
    pub fn enforce_budget(&mut self, now: Timestamp) -> Option<BudgetStep> {
        let spent = self.spend.enforced();
        if self.hard_limit().is_some_and(|limit| spent >= limit) && self.can_change() {
            let detail = format!("It spent {spent} of its {} budget, which is past its hard limit.", self.budget);
            self.end(Stop { reason: StopReason::HardLimit, at: now, detail }, Span::ZERO);
            return Some(BudgetStep::Ended);
        }
        if !self.is_running() || self.freeze.is_some() {
            return None;
        }
        if spent >= self.budget {
            self.freeze(self.budget_freeze(now));
            return Some(BudgetStep::Frozen);
        }
        let passed = self.percent_passed();
        (passed > self.warned_percent).then(|| {
            self.warned_percent = passed;
            BudgetStep::Warned(passed)
        })
    }

    pub fn hard_limit(&self) -> Option<Money> {
        self.terms.hard_limit().map(|percent| self.budget.percent(percent))
    }

    /// When the money runs out at the present rate, if that is before the time does.
    pub fn runs_out_at(&self) -> Option<Timestamp> {
        let spending = self.is_running() && self.freeze.is_none();
        self.spend.reaches(self.budget).filter(|time| spending && Some(*time) < self.expires_at)
    }

    pub(super) fn percent_passed(&self) -> u32 {
        WARNINGS.into_iter().rfind(|percent| self.spend.enforced() >= self.budget.percent(*percent)).unwrap_or(0)
    }

    pub(super) fn budget_freeze(&self, now: Timestamp) -> Freeze {
        let detail = format!("It spent {} of its {} budget.", self.spend.enforced(), self.budget);
        Freeze { by_admin: false, at: now, detail }
    }
}
