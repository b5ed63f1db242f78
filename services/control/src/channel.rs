//! Telling people. Events reach each channel through the outbox: in order for each lease, and at least once.

use async_trait::async_trait;
use sandlot_core::{Email, Event, EventKind, Span, view::LeaseView};

use crate::{Actor, Control, Result, work::find_lease};

/// Mail, a webhook or Slack.
#[async_trait]
pub trait Channel: Send + Sync {
    /// Stored with undelivered messages, so it is stable across restarts. It has no space in it.
    fn name(&self) -> &str;

    fn wants(&self, event: &Event) -> bool;

    /// Never runs twice at once for one lease. May be called again for the same `notice.event.number`.
    async fn deliver(&self, control: &Control, notice: &Notice) -> Result<(), Undelivered>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Undelivered {
    /// Tried again for as long as it takes, no sooner than `after`.
    Later { why: String, after: Option<Span> },
    /// No retry could help. The message is dropped and the reason logged.
    Never(String),
}

#[derive(Debug, Clone)]
pub struct Notice {
    pub event: Event,
    /// As it is now, which may be later than the event. Its `can` is all false.
    pub lease: Option<LeaseView>,
    /// One line, with no users' text in it.
    pub title: String,
    /// Where to act on it.
    pub url: String,
    /// Who must hear of it: the owner, the approvers or the admins. Empty for routine events.
    pub recipients: Vec<Email>,
}

pub(crate) fn stream_name(channel: &dyn Channel, event: &Event) -> String {
    format!("{} {}", channel.name(), event.lease_id.as_deref().unwrap_or("-"))
}

impl Control {
    /// Whether no replica has been given this delivery in the last hour.
    pub async fn is_first_delivery(&self, digest: &str) -> Result<bool> {
        let (mut db, now) = (self.0.store.write().await?, self.now());
        let first = db.note_delivery(digest, now, now - Span::hours(1)).await?;
        db.commit().await?;
        Ok(first)
    }

    pub(crate) async fn notice(&self, event: Event) -> Result<Notice> {
        let mut db = self.read().await?;
        let lease = match &event.lease_id {
            Some(id) => Some(find_lease(&mut db, id).await?.as_of(self.now())),
            None => None,
        };
        let mut people = self.people_around(&mut db, event.team.as_deref()).await?;
        if let Some(guest) = lease
            .as_ref()
            .and_then(|lease| lease.guest())
            .filter(|guest| people.iter().all(|person| person.name != *guest))
        {
            people.push(Actor::named(guest, sandlot_core::Via::Reconciler));
        }
        let mut recipients: Vec<&Actor> = people
            .iter()
            .filter(|person| match &lease {
                _ if event.kind.is_alert() => person.admin,
                Some(lease) if event.kind == EventKind::ApprovalWanted => person.abilities(lease).decide,
                Some(lease) => event.kind.is_news_for_owner() && lease.owner == person.name && person.is_tenant(lease),
                None => false,
            })
            .collect();
        // Admins may decide on anything, but are asked only where the team has nobody who can.
        let approver = |person: &&Actor| event.team.as_ref().is_some_and(|team| person.approves.contains(team));
        if event.kind == EventKind::ApprovalWanted && recipients.iter().any(approver) {
            recipients.retain(approver);
        }
        let url = match &lease {
            Some(lease) => self.settings().lease_url(&lease.id),
            None => format!("{}/admin", self.settings().public_url),
        };
        let view = match &lease {
            Some(lease) => Some(self.view(&mut db, &Actor::reconciler(), lease).await?),
            None => None,
        };
        let recipients = recipients.iter().filter_map(|person| person.name.parse().ok()).collect();
        Ok(Notice { title: title(&event, view.as_ref()), event, lease: view, url, recipients })
    }
}

fn title(event: &Event, lease: Option<&LeaseView>) -> String {
    let subject = match (lease, &event.sandbox_id) {
        (Some(lease), _) => format!("Lease {} ({}, {})", lease.id, lease.template, lease.team),
        (None, Some(sandbox)) => format!("Sandbox {sandbox}"),
        (None, None) => "sandlot".into(),
    };
    let news = match event.kind {
        EventKind::ApprovalWanted => "needs your approval",
        EventKind::Rejected => "had a request rejected",
        EventKind::Lapsed => "had a request lapse unanswered",
        EventKind::Ready => "is ready",
        EventKind::HandedOver => "has a new owner",
        EventKind::ExpiringSoon => "expires soon",
        EventKind::BudgetWarning => "is using up its budget",
        EventKind::Frozen => "is frozen",
        EventKind::Stopped => "is over",
        EventKind::Failed => "failed",
        EventKind::Wiped => "was wiped",
        EventKind::Stuck => "could not be wiped",
        EventKind::Unstoppable => "is still spending",
        EventKind::PoolEmpty => "is waiting, as the pool is empty",
        EventKind::BlockedByHistory => "is waiting for an admin to release a sandbox",
        EventKind::CloudTrouble => "needs attention",
        EventKind::IdleSpend => "is spending while idle",
        EventKind::Quarantined => "is quarantined",
        EventKind::BrakeApplied => "has paused all wipes",
        routine => return format!("{subject}: {}", routine.to_string().replace('_', " ")),
    };
    format!("{subject} {news}")
}
