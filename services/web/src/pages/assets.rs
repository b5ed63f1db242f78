//! The stylesheet, scripts and icon. Their address holds a digest of them all, so browsers may keep them for good.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLES: &str = concat!(
    include_str!("../../assets/base.css"),
    include_str!("../../assets/parts.css"),
    include_str!("../../assets/forms.css"),
    include_str!("../../assets/pages.css"),
);
const FILES: [(&str, &str, &str); 6] = [
    ("app.css", CSS, STYLES),
    ("app.js", SCRIPT, include_str!("../../assets/app.js")),
    ("forms.js", SCRIPT, include_str!("../../assets/forms.js")),
    ("live.js", SCRIPT, include_str!("../../assets/live.js")),
    ("times.js", SCRIPT, include_str!("../../assets/times.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

static VERSION: LazyLock<String> =
    LazyLock::new(|| hex::encode(&Sha256::digest(FILES.map(|(_, _, body)| body).concat())[..6]));

pub(super) fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

pub(super) async fn serve(Path((version, name)): Path<(String, String)>) -> Response {
    let Some((_, kind, body)) = FILES.into_iter().find(|(known, ..)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    // During an upgrade, one replica is asked for the files of another's version.
    let keep = if version == *VERSION { "public, max-age=31536000, immutable" } else { "no-store" };
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, keep)], body).into_response()
}
