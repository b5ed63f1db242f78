//! Requests that are refused before their body is read.

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::Response,
};

/// hyper drops a connection whose last body is unread. Unless the reply says so, the client or proxy sends its next
/// request down that connection, and loses it.
pub(crate) async fn announce_close(request: Request, next: Next) -> Response {
    let has_body = !request.method().is_safe();
    let mut response = next.run(request).await;
    let status = response.status();
    let was_read = status.as_u16() < 400 || matches!(status, StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY);
    if has_body && !was_read {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
