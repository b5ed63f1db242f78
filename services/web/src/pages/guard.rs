//! What keeps other sites, and injected markup, from acting in a viewer's name.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Failure, Site};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
     connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Refuses a change that the browser says comes from elsewhere. Each form also carries a token: see `Form`.
pub(super) async fn refuse_other_sites(State(site): State<Site>, request: Request, next: Next) -> Response {
    if !request.method().is_safe() && is_foreign(&site, request.headers()) {
        return Failure::new(StatusCode::FORBIDDEN, "This form was sent from another site, so nothing was changed.")
            .into_response();
    }
    next.run(request).await
}

fn is_foreign(site: &Site, headers: &HeaderMap) -> bool {
    let sent = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (sent("sec-fetch-site"), sent("origin")) {
        (Some(relation), _) => !matches!(relation, "same-origin" | "none"),
        // Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback.
        (None, Some(origin)) => {
            origin != site.public_url() && origin.split_once("://").is_none_or(|(_, host)| Some(host) != sent("host"))
        }
        (None, None) => false,
    }
}

pub(super) async fn add_headers(State(site): State<Site>, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    let always = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    let over_https = site.is_https().then_some((header::STRICT_TRANSPORT_SECURITY, "max-age=31536000"));
    for (name, value) in always.into_iter().chain(over_https) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
