//! One account or project, and what an admin can do to it.

use askama::Template;
use axum::{extract::Path, http::StatusCode};
use sandlot_control::{SandboxAction, SandboxDetail};
use sandlot_core::{Sandbox, view::LeaseView};

use crate::pages::{
    form::Form,
    layout::{Failure, Reply, Section},
    session::Viewer,
    show::{ShowLease, Times, Tone, Words},
};

struct Offer {
    action: SandboxAction,
    path: &'static str,
    label: &'static str,
    effect: &'static str,
}

const fn offer(action: SandboxAction, path: &'static str, label: &'static str, effect: &'static str) -> Offer {
    Offer { action, path, label, effect }
}

static OFFERS: [Offer; 8] = [
    offer(SandboxAction::Retry, "retry", "Retry now", "Tries what it is waiting on again, ahead of its next turn."),
    offer(SandboxAction::Hold, "hold", "Put on hold", "Keeps it from being wiped. Its lease still ends on time."),
    offer(SandboxAction::LiftHold, "lift-hold", "Lift the hold", "If its wipe is due, the wipe starts at once."),
    offer(
        SandboxAction::Quarantine,
        "quarantine",
        "Quarantine",
        "Keeps it from being lent. If it is on lease, it is set aside after its wipe.",
    ),
    offer(SandboxAction::Release, "release", "Release from quarantine", "It is wiped, and then lent again."),
    offer(
        SandboxAction::ClearHistory,
        "clear-history",
        "Release to any team",
        "The next team can read what the last one did there, in the cloud's own history.",
    ),
    offer(
        SandboxAction::Restore,
        "restore",
        "Restore",
        "Asks the cloud to bring it back, shut to tenants, quarantined and on hold. Some data may not come back.",
    ),
    offer(SandboxAction::Close, "close", "Close for good", "Gives it back to the cloud, with whatever is still in it."),
];

#[derive(Template)]
#[template(path = "admin/sandbox.html")]
struct SandboxPage<'a> {
    sandbox: &'a Sandbox,
    kind: String,
    offers: Vec<&'static Offer>,
    leases: Vec<LeaseView>,
    form: &'a Form,
    now: jiff::Timestamp,
}

pub(super) async fn page(viewer: Viewer, Path(name): Path<String>) -> Reply {
    draw(&viewer, &name, &viewer.blank_form()).await
}

pub(super) async fn act(viewer: Viewer, Path((name, action)): Path<(String, String)>, form: Form) -> Reply {
    let offer = OFFERS.iter().find(|offer| offer.path == action);
    let offer = offer.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, "There is no such action."))?;
    match viewer.control().act_on_sandbox(&viewer.actor, &name, offer.action, form.text("reason")).await {
        Ok(done) => Ok(viewer.done(form.action.rsplit_once('/').map_or("/admin", |(page, _)| page), &done)),
        Err(error) => draw(&viewer, &name, &form.refused(error)).await,
    }
}

async fn draw(viewer: &Viewer, name: &str, form: &Form) -> Reply {
    let SandboxDetail { sandbox, kind, actions, leases } = viewer.control().sandbox(&viewer.actor, name).await?;
    let offers = OFFERS.iter().filter(|offer| actions.contains(&offer.action)).collect();
    let page = SandboxPage { sandbox: &sandbox, kind, offers, leases, form, now: viewer.control().now() };
    form.answer(viewer.page(Section::Admin, sandbox.name(), page).await)
}
