//! Taking an existing account into the pool, after seeing what that would delete.

use askama::Template;
use axum::extract::Path;
use sandlot_core::{cloud::Candidate, view::InventoryView};

use crate::pages::{
    form::Form,
    layout::{Reply, Section},
    session::Viewer,
    show::{self, Times, Words},
};

#[derive(Template)]
#[template(path = "admin/candidates.html")]
struct CandidatesPage<'a> {
    intakes: Vec<Intake<'a>>,
}

struct Intake<'a> {
    cloud: &'a str,
    sandbox_kind: String,
    /// Or why the cloud could not be asked.
    offered: Result<Vec<Candidate>, String>,
}

#[derive(Template)]
#[template(path = "admin/adopt.html")]
struct AdoptPage<'a> {
    cloud: &'a str,
    id: &'a str,
    preview: InventoryView,
    form: &'a Form,
}

pub(super) async fn list(viewer: Viewer) -> Reply {
    viewer.actor.require_admin()?;
    let mut intakes = Vec::new();
    for (cloud, sandbox_kind) in Vec::from_iter(viewer.control().adopting_clouds()) {
        let offered = viewer.control().candidates(&viewer.actor, cloud).await.map_err(|error| error.for_caller());
        intakes.push(Intake { cloud, sandbox_kind, offered });
    }
    viewer.page(Section::Admin, "Adopt", CandidatesPage { intakes }).await
}

pub(super) async fn preview(viewer: Viewer, Path((cloud, id)): Path<(String, String)>) -> Reply {
    draw(&viewer, &cloud, &id, &viewer.blank_form()).await
}

pub(super) async fn adopt(viewer: Viewer, Path((cloud, id)): Path<(String, String)>, form: Form) -> Reply {
    match viewer.control().adopt(&viewer.actor, &cloud, &id, form.text("confirm")).await {
        Ok(sandbox) => {
            Ok(viewer.done(&format!("/admin/sandboxes/{}", sandbox.name()), "Adopted. It is wiped before it is lent."))
        }
        Err(error) => draw(&viewer, &cloud, &id, &form.refused(error)).await,
    }
}

async fn draw(viewer: &Viewer, cloud: &str, id: &str, form: &Form) -> Reply {
    let preview = viewer.control().preview_adoption(&viewer.actor, cloud, id).await?;
    form.answer(viewer.page(Section::Admin, &format!("Adopt {id}"), AdoptPage { cloud, id, preview, form }).await)
}
