//! How values read on a page. Templates call these as methods.

use std::{collections::BTreeMap, fmt::Display};

use askama::filters::Safe;
use jiff::Timestamp;
use sandlot_core::{
    LeaseState, SandboxState, Span, Tier,
    pool::Wait,
    report::Resource,
    view::{LeaseView, TemplateView},
};

pub(super) trait Words: Display {
    /// `budget_raised` as `Budget raised`.
    fn label(&self) -> String {
        let text = self.to_string().replace('_', " ");
        text.split_at_checked(1).map_or(text.clone(), |(initial, rest)| initial.to_uppercase() + rest)
    }

    fn sentence(&self) -> String {
        sandlot_core::sentence(&self.to_string())
    }

    /// `1 lease`, `2 leases`.
    fn of(&self, noun: &str) -> String {
        let count = self.to_string();
        format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
    }
}

impl<T: Display + ?Sized> Words for T {}

/// Times are sent in UTC, and `times.js` rewrites them for the viewer's zone.
pub(super) trait Times {
    fn shown(&self, style: &str, text: impl Display) -> Safe<String>;
    fn moment(&self) -> Safe<String>;
    /// With the year, seconds and zone, for records.
    fn exact(&self) -> Safe<String>;
    fn countdown(&self, now: &Timestamp) -> Safe<String>;
}

impl Times for Timestamp {
    fn shown(&self, style: &str, text: impl Display) -> Safe<String> {
        Safe(format!("<time datetime=\"{self:.3}\" data-style=\"{style}\">{text}</time>"))
    }

    fn moment(&self) -> Safe<String> {
        self.shown("moment", self.strftime("%-d %b %Y, %H:%M UTC"))
    }

    fn exact(&self) -> Safe<String> {
        self.shown("exact", self.strftime("%-d %b %Y, %H:%M:%S UTC"))
    }

    fn countdown(&self, now: &Timestamp) -> Safe<String> {
        let left = Span::between(*now, *self).as_secs();
        self.shown("countdown", Span::seconds(if left < 60 { left } else { left - left % 60 }))
    }
}

/// The class that colours a state.
pub(super) trait Tone {
    fn tone(&self) -> &'static str;
}

impl Tone for LeaseState {
    fn tone(&self) -> &'static str {
        match self {
            Self::Active => "good",
            Self::Queued | Self::Provisioning | Self::Cleaning => "busy",
            Self::Frozen => "cold",
            Self::Pending | Self::Grace => "warn",
            Self::Stuck | Self::Failed => "bad",
            Self::Ended | Self::Rejected | Self::Cancelled => "plain",
        }
    }
}

impl Tone for SandboxState {
    fn tone(&self) -> &'static str {
        match self {
            Self::Ready => "good",
            Self::Leased => "cold",
            Self::Creating | Self::Preparing | Self::Dirty | Self::Settling | Self::Closing => "busy",
            Self::Quarantined => "bad",
            Self::Closed => "plain",
        }
    }
}

/// `part` of `whole`, from 0 to 100.
pub(super) fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 1e4).round().clamp(0.0, 1e4) / 100.0 } else { 0.0 }
}

pub(super) trait ShowLease {
    fn path(&self) -> String;
    fn title(&self) -> String;
    fn is_running(&self) -> bool;
    fn spent_percent(&self) -> f64;
    fn spend_tone(&self) -> &'static str;
    fn time_left_percent(&self, now: &Timestamp) -> f64;
    /// Whether it is about to change by itself, so that its page should look often.
    fn is_moving(&self) -> bool;
}

impl ShowLease for LeaseView {
    fn path(&self) -> String {
        format!("/leases/{}", self.id)
    }

    fn title(&self) -> String {
        match self.purpose.char_indices().nth(90) {
            _ if self.purpose.is_empty() => format!("{} from {}", self.sandbox_kind, self.template),
            Some((cut, _)) => format!("{}…", self.purpose[..cut].trim_end()),
            None => self.purpose.clone(),
        }
    }

    fn is_running(&self) -> bool {
        self.started_at.is_some() && self.stop.is_none()
    }

    fn spent_percent(&self) -> f64 {
        percent(self.spent.as_f64(), self.budget.as_f64())
    }

    fn spend_tone(&self) -> &'static str {
        match self.spent_percent() {
            95.0.. => "bad",
            80.0.. => "warn",
            _ => "good",
        }
    }

    fn time_left_percent(&self, now: &Timestamp) -> f64 {
        let left = Span::between(*now, self.expires_at.unwrap_or(*now));
        percent(left.as_secs().into(), self.duration.as_secs().into())
    }

    fn is_moving(&self) -> bool {
        self.reopening || (self.state.tone() == "busy" && self.wait.is_none_or(|wait| wait == Wait::Preparing))
    }
}

pub(super) trait ShowTemplate {
    fn summary(&self) -> &str;
    fn tier_name(&self) -> &'static str;
    fn approval_rule(&self) -> String;
}

impl ShowTemplate for TemplateView {
    fn summary(&self) -> &str {
        match self.tier {
            _ if !self.description.is_empty() => &self.description,
            Tier::Team => "Broad freedom, for people to build and try things.",
            Tier::Ci => "For short jobs, with no long-lived keys.",
            Tier::Agent => "For unreviewed code: few services, small machines, and no way to share or publish.",
        }
    }

    fn tier_name(&self) -> &'static str {
        match self.tier {
            Tier::Team => "for people",
            Tier::Ci => "for CI jobs",
            Tier::Agent => "for agents",
        }
    }

    fn approval_rule(&self) -> String {
        let rule = &self.approval;
        let limits = [rule.over_budget.map(|budget| budget.to_string()), rule.over_duration.map(Span::in_words)];
        match limits.into_iter().flatten().collect::<Vec<_>>().join(" or ") {
            _ if rule.always => "Always needed".into(),
            limits if limits.is_empty() => "Not needed".into(),
            limits => format!("Needed over {limits}"),
        }
    }
}

/// Resources by service and type.
pub(super) fn grouped(resources: &[Resource]) -> BTreeMap<(&str, &str), Vec<&Resource>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for resource in resources {
        groups.entry((resource.service.as_str(), resource.kind.as_str())).or_default().push(resource);
    }
    groups.values_mut().for_each(|group| group.sort());
    groups
}
