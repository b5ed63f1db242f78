//! Taking an existing account into the pool, after seeing what that would delete.

use askama::Template;
use axum::extract::Path;
use sandlot_control::CloudHealth;
use sandlot_core::{cloud::Candidate, report::Inventory};

use crate::pages::{
    form::Form,
    layout::{Reply, Section},
    session::Viewer,
    show::{self, Words},
};

#[derive(Template)]
#[template(path = "admin/candidates.html")]
struct CandidatesPage {
    /// Each cloud's candidates, or why it could not be asked.
    clouds: Vec<(CloudHealth, Result<Vec<Candidate>, String>)>,
}

#[derive(Template)]
#[template(path = "admin/adopt.html")]
struct AdoptPage<'a> {
    cloud: &'a str,
    id: &'a str,
    inventory: Inventory,
    form: &'a Form,
}

pub(super) async fn list(viewer: Viewer) -> Reply {
    let mut clouds = Vec::new();
    for cloud in viewer.control().health(&viewer.actor).await?.clouds.into_iter().filter(|cloud| cloud.reuses) {
        let offered = viewer.control().candidates(&viewer.actor, &cloud.name).await;
        clouds.push((cloud, offered.map_err(|error| error.for_caller())));
    }
    viewer.page(Section::Admin, "Adopt", CandidatesPage { clouds }).await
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
    let inventory = viewer.control().preview_adoption(&viewer.actor, cloud, id).await?;
    form.answer(viewer.page(Section::Admin, &format!("Adopt {id}"), AdoptPage { cloud, id, inventory, form }).await)
}
