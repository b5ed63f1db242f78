//! The forms that change a lease.

use askama::Template;
use axum::{
    extract::Path,
    response::{IntoResponse, Redirect},
};
use sandlot_control::{Ending, Error};
use sandlot_core::{
    Span,
    lease::Change,
    view::{InventoryView, LeaseView},
};

use super::{
    approvals,
    form::Form,
    layout::{Reply, Section},
    lease,
    session::Viewer,
    show::{self, ShowLease, Times, Words},
};

/// Back to the lease's page: with a notice, or with the refused form.
async fn conclude(viewer: &Viewer, id: &str, form: Form, outcome: Result<LeaseView, Error>, notice: &str) -> Reply {
    match outcome {
        Ok(lease) => Ok(viewer.done(&lease.path(), notice)),
        Err(error) => lease::draw(viewer, id, &form.refused(error)).await,
    }
}

pub(super) async fn extend(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let before = viewer.control().lease(&viewer.actor, &id).await?;
    let outcome = async {
        let change = Change { duration: form.parse("duration")?, budget: form.parse("budget")? };
        viewer.control().extend(&viewer.actor, &id, change, form.idempotency_key().as_deref()).await
    };
    let outcome = outcome.await;
    let notice = match &outcome {
        Ok(after) if after.proposal.is_some() && after.proposal != before.proposal => "Sent for approval.",
        Ok(after) if after.budget == before.budget => "Extended.",
        Ok(after) if after.expires_at == before.expires_at => "Raised the budget.",
        _ => "Extended, and raised the budget.",
    };
    conclude(&viewer, &id, form, outcome, notice).await
}

pub(super) async fn hand_over(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let outcome = viewer.control().hand_over(&viewer.actor, &id, form.text("to")).await;
    conclude(&viewer, &id, form, outcome, "Handed over.").await
}

pub(super) async fn decide(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let (outcome, notice) = approvals::apply(&viewer, &id, &form).await;
    conclude(&viewer, &id, form, outcome, notice).await
}

pub(super) async fn freeze(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let outcome = viewer.control().freeze(&viewer.actor, &id, form.text("reason")).await;
    conclude(&viewer, &id, form, outcome, "Frozen. The team is being shut out, and its machines stopped.").await
}

pub(super) async fn thaw(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let outcome = viewer.control().thaw(&viewer.actor, &id).await;
    conclude(&viewer, &id, form, outcome, "Lifted the freeze.").await
}

pub(super) async fn retry(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let outcome = viewer.control().retry_wipe(&viewer.actor, &id).await;
    conclude(&viewer, &id, form, outcome, "The wipe is being tried again.").await
}

pub(super) async fn scan(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let lease = viewer.control().lease(&viewer.actor, &id).await?;
    match viewer.control().inventory(&viewer.actor, &id, true).await {
        Ok(_) => Ok(Redirect::to(&format!("{}#contents", lease.path())).into_response()),
        Err(error) => lease::draw(&viewer, &id, &form.refused(error)).await,
    }
}

#[derive(Template)]
#[template(path = "end.html")]
struct EndPage<'a> {
    lease: LeaseView,
    contents: Option<InventoryView>,
    form: &'a Form,
}

pub(super) async fn confirm_end(viewer: Viewer, Path(id): Path<String>) -> Reply {
    draw_end(&viewer, &id, &viewer.blank_form()).await
}

pub(super) async fn end(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    let ending = Ending { skip_grace: form.has("skip_grace", "yes"), reason: form.text("reason").into() };
    match viewer.control().end(&viewer.actor, &id, ending).await {
        Ok(lease) => Ok(Redirect::to(&lease.path()).into_response()),
        Err(error) => draw_end(&viewer, &id, &form.refused(error)).await,
    }
}

async fn draw_end(viewer: &Viewer, id: &str, form: &Form) -> Reply {
    let lease = viewer.control().lease(&viewer.actor, id).await?;
    if !lease.can.end && !lease.can.skip_grace && !form.is_refused() {
        return Ok(Redirect::to(&lease.path()).into_response());
    }
    let page = EndPage { contents: lease::contents(viewer, &lease).await?, lease, form };
    form.answer(viewer.page(Section::Leases, "End a lease", page).await)
}
