//! The client-credentials grant, and the check of its tokens.

use bytes::Bytes;
use http::Request;
use http::header::AUTHORIZATION;
use serde_json::json;

use super::error::{Error, Result, ensure};
use super::request::{Input, Reply, form};
use super::world::World;

pub(crate) fn issue(world: &mut World, input: &Input) -> Result<Reply> {
    let form = form(&input.body);
    let field = |name: &str| {
        let message =
            format!("AADSTS900144: The request body must contain the following parameter: '{name}'.");
        form.get(name).ok_or_else(|| Error::new(400, "invalid_request", message))
    };
    let (config, tenant, client) = (&world.config, input.text("tenant"), field("client_id")?);
    ensure!(
        tenant.eq_ignore_ascii_case(&config.tenant_id),
        Error::new(400, "invalid_request", format!("AADSTS90002: Tenant '{tenant}' not found."))
    );
    ensure!(
        field("grant_type")? == "client_credentials",
        Error::new(
            400,
            "unsupported_grant_type",
            "AADSTS70003: The app requested an unsupported grant type."
        )
    );
    ensure!(client.eq_ignore_ascii_case(&config.client_id), {
        let message = format!("AADSTS700016: Application with identifier '{client}' was not found.");
        Error::new(400, "unauthorized_client", message)
    });
    ensure!(
        *field("client_secret")? == config.client_secret,
        Error::new(401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
    );
    ensure!(
        field("scope")?.split(' ').any(|scope| scope.ends_with("/.default")),
        Error::new(400, "invalid_scope", "AADSTS1002012: The scope must end in /.default.")
    );
    let lifetime = config.token_lifetime;
    let token = format!("simulated-token-{}", world.tokens.len() + 1);
    world.tokens.insert(token.clone(), world.now.saturating_add(lifetime));
    let seconds = lifetime.as_secs();
    Ok(Reply::ok(json!({
        "token_type": "Bearer", "expires_in": seconds, "ext_expires_in": seconds, "access_token": token,
    })))
}

pub(super) fn check(world: &World, request: &Request<Bytes>) -> Result<()> {
    let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let token = header.and_then(|header| header.strip_prefix("Bearer ")).ok_or_else(|| {
        let message =
            "Authentication failed. The 'Authorization' header is missing or is not a bearer token.";
        Error::new(401, "AuthenticationFailed", message)
    })?;
    match world.tokens.get(token) {
        _ if world.config.fixed_token.as_deref() == Some(token) => Ok(()),
        Some(expiry) if world.now < *expiry => Ok(()),
        Some(_) => Err(Error::new(401, "ExpiredAuthenticationToken", "The access token has expired.")),
        None => Err(Error::new(401, "InvalidAuthenticationToken", "The access token is invalid.")),
    }
}
