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

use super::Site;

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
