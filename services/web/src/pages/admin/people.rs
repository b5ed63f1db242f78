//! Everyone's tokens, and signing somebody out everywhere.

use askama::Template;
use sandlot_core::identity::{AdminRight, Token};

use super::admins_only;
use crate::pages::{
    form::Form,
    layout::{Reply, Section},
    session::Viewer,
    show::{Times, Words},
};

#[derive(Template)]
#[template(path = "admin/people.html")]
struct PeoplePage<'a> {
    tokens: Vec<Token>,
    form: &'a Form,
}

pub(super) async fn page(viewer: Viewer) -> Reply {
    draw(&viewer, &viewer.blank_form()).await
}

pub(super) async fn sign_out(viewer: Viewer, form: Form) -> Reply {
    match viewer.control().sign_out_everywhere(&viewer.actor, form.text("person"), form.text("reason")).await {
        Ok(()) => Ok(viewer.done("/admin/people", &format!("Signed {} out everywhere.", form.text("person").trim()))),
        Err(error) => draw(&viewer, &form.refused(error)).await,
    }
}

async fn draw(viewer: &Viewer, form: &Form) -> Reply {
    admins_only(viewer)?;
    let page = PeoplePage { tokens: viewer.control().tokens(&viewer.actor).await?, form };
    form.answer(viewer.page(Section::Admin, "People", page).await)
}
