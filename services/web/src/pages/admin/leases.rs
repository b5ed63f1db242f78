//! Every team's leases.

use askama::Template;
use jiff::Timestamp;
use sandlot_control::LeaseQuery;
use sandlot_core::{
    LeaseState,
    view::{LeaseView, Page},
};
use strum::IntoEnumIterator;

use crate::pages::{
    form::{Filters, Form},
    layout::{Reply, Section},
    session::Viewer,
    show::{ShowLease, Times, Tone, Words},
};

#[derive(Template)]
#[template(path = "admin/leases.html")]
struct LeasesPage<'a> {
    found: Page<LeaseView>,
    teams: Vec<&'a String>,
    query: &'a Form,
    now: Timestamp,
}

pub(super) async fn page(viewer: Viewer, Filters(mut query): Filters) -> Reply {
    viewer.actor.require_admin()?;
    let control = viewer.control();
    let found = async {
        let open = query.has("state", "open").then_some(true);
        let wanted = LeaseQuery {
            state: if open.is_some() { None } else { query.parse_or("state", "choose a state from the list")? },
            team: query.given("team"),
            search: query.given("search"),
            cursor: query.given("before"),
            limit: Some(25),
            open,
            ..Default::default()
        };
        control.leases(&viewer.actor, wanted).await
    };
    let found = found.await.unwrap_or_else(|error| {
        query = query.clone().refused(error);
        Page { items: Vec::new(), next: None }
    });
    let page =
        LeasesPage { found, teams: control.settings().teams.keys().collect(), query: &query, now: control.now() };
    query.answer(viewer.page(Section::Admin, "All leases", page).await)
}
