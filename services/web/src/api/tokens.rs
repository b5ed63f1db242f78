use axum::{Json, extract::State, http::StatusCode};
use sandlot_control::{Control, TokenRequest};
use sandlot_core::{identity::Token, view::Whoami};
use secrecy::ExposeSecret;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Result,
    extract::{Body, Caller, Path},
};

pub(super) fn routes() -> OpenApiRouter<Control> {
    OpenApiRouter::new()
        .routes(routes!(whoami))
        .routes(routes!(list_teammates))
        .routes(routes!(create_token, list_tokens))
        .routes(routes!(revoke_token))
}

/// See who the token stands for
#[utoipa::path(get, path = "/me", tag = "identity", responses((status = 200, description = "The caller", body = Whoami)))]
async fn whoami(Caller(actor): Caller) -> Json<Whoami> {
    Json(actor.whoami())
}

/// List the people that a team's lease can be handed to
#[utoipa::path(get, path = "/teams/{team}/members", tag = "identity", params(("team" = String, Path)), responses((status = 200, description = "Their addresses", body = Vec<String>)))]
async fn list_teammates(
    State(control): State<Control>,
    Caller(actor): Caller,
    Path(team): Path<String>,
) -> Result<Json<Vec<String>>> {
    Ok(Json(control.teammates(&actor, &team).await?))
}

#[derive(Serialize, ToSchema)]
struct IssuedToken {
    token: Token,
    /// Shown only this once.
    secret: String,
}

/// Make a token for the caller, or for an agent of theirs
#[utoipa::path(post, path = "/tokens", tag = "identity", request_body = TokenRequest, responses((status = 201, description = "The token", body = IssuedToken)))]
async fn create_token(
    State(control): State<Control>,
    Caller(actor): Caller,
    Body(request): Body<TokenRequest>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    let made = control.create_token(&actor, None, request).await?;
    Ok((StatusCode::CREATED, Json(IssuedToken { token: made.token, secret: made.secret.expose_secret().into() })))
}

/// List the caller's tokens, or everyone's for an admin
#[utoipa::path(get, path = "/tokens", tag = "identity", responses((status = 200, description = "Those that still work", body = Vec<Token>)))]
async fn list_tokens(State(control): State<Control>, Caller(actor): Caller) -> Result<Json<Vec<Token>>> {
    Ok(Json(control.tokens(&actor).await?))
}

/// Revoke a token
#[utoipa::path(
    delete, path = "/tokens/{id}", tag = "identity",
    params(("id" = String, Path, description = "A token's id, or `current` for the one that makes this call")),
    responses((status = 204, description = "Revoked")),
)]
async fn revoke_token(
    State(control): State<Control>,
    Caller(actor): Caller,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    control.revoke_token(&actor, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
