//! The admins' pages.

mod adopt;
mod audit;
mod leases;
mod people;
mod pool;
mod sandbox;

use axum::{
    Router,
    routing::{get, post},
};
use sandlot_control::Error;

use super::{Site, layout::Failure, session::Viewer};

pub(super) fn router() -> Router<Site> {
    Router::new()
        .route("/admin", get(pool::page))
        .route("/admin/pause", post(pool::pause))
        .route("/admin/resume", post(pool::resume))
        .route("/admin/check", post(pool::check))
        .route("/admin/leases", get(leases::page))
        .route("/admin/sandboxes/{name}", get(sandbox::page))
        .route("/admin/sandboxes/{name}/{action}", post(sandbox::act))
        .route("/admin/adopt", get(adopt::list))
        .route("/admin/adopt/{cloud}/{id}", get(adopt::preview).post(adopt::adopt))
        .route("/admin/audit", get(audit::page))
        .route("/admin/audit.csv", get(audit::download))
        .route("/admin/people", get(people::page).post(people::sign_out))
}

/// For the pages whose operations would answer a member too, with less than the page claims to show.
fn admins_only(viewer: &Viewer) -> Result<(), Failure> {
    if viewer.actor.is_admin() { Ok(()) } else { Err(Error::Forbidden("Only an admin can do this.".into()).into()) }
}
