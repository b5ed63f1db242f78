//! Everyone's tokens, and signing somebody out everywhere.

use askama::Template;
use sandlot_core::identity::{AdminRight, Token};

use crate::pages::{
    form::{Filters, Form},
    layout::{Reply, Section},
    session::Viewer,
    sheet::Sheet,
    show::{Times, Words},
};

#[derive(Template)]
#[template(path = "admin/people.html")]
struct PeoplePage<'a> {
    sheet: Sheet<'a, Token>,
    form: &'a Form,
}

pub(super) async fn page(viewer: Viewer, Filters(query): Filters) -> Reply {
    draw(&viewer, &query, &viewer.blank_form()).await
}

pub(super) async fn sign_out(viewer: Viewer, form: Form) -> Reply {
    match viewer.control().sign_out_everywhere(&viewer.actor, form.text("person"), form.text("reason")).await {
        Ok(()) => Ok(viewer.done("/admin/people", &format!("Signed {} out everywhere.", form.text("person").trim()))),
        Err(error) => draw(&viewer, &Form::no_query("/admin/people"), &form.refused(error)).await,
    }
}

async fn draw(viewer: &Viewer, query: &Form, form: &Form) -> Reply {
    viewer.actor.require_admin()?;
    let tokens = viewer.control().tokens(&viewer.actor).await?;
    let page = PeoplePage { sheet: Sheet::of(&tokens, query, "page"), form };
    form.answer(viewer.page(Section::Admin, "People", page).await)
}
