//! The requests that wait for the viewer's decision.

use askama::Template;
use axum::extract::Path;
use sandlot_control::{Decision, Error};
use sandlot_core::{Invalid, LeaseState, view::LeaseView};

use super::{
    form::Form,
    layout::{Reply, Section},
    session::Viewer,
    show::{ShowLease, Times},
};

const SHOWN: usize = 50;

#[derive(Template)]
#[template(path = "approvals.html")]
struct ApprovalsPage<'a> {
    waiting: Vec<LeaseView>,
    form: &'a Form,
}

pub(super) async fn page(viewer: Viewer) -> Reply {
    draw(&viewer, &viewer.blank_form()).await
}

pub(super) async fn decide(viewer: Viewer, Path(id): Path<String>, form: Form) -> Reply {
    match apply(&viewer, &id, &form).await {
        (Ok(_), notice) => Ok(viewer.done("/approvals", notice)),
        (Err(error), _) => draw(&viewer, &form.refused(error)).await,
    }
}

/// The outcome of a decision's form, and what to say if it went through.
pub(super) async fn apply(viewer: &Viewer, id: &str, form: &Form) -> (Result<LeaseView, Error>, &'static str) {
    let (approve, notice) = match form.text("decision") {
        "approve" => (true, "Approved."),
        "reject" => (false, "Rejected."),
        _ => return (Err(Invalid::new("decision", "choose Approve or Reject").into()), ""),
    };
    let decision = Decision { proposal: form.text("proposal").into(), approve, reason: form.text("reason").into() };
    (viewer.control().decide(&viewer.actor, id, decision).await, notice)
}

async fn draw(viewer: &Viewer, form: &Form) -> Reply {
    let page = ApprovalsPage { waiting: viewer.control().approvals(&viewer.actor).await?, form };
    form.answer(viewer.frame(Section::Approvals, "Approvals", page.render()?, page.waiting.len()))
}
