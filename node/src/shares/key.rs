//! Reads the Secret that holds a share's key. It is not cached, so the next mount uses a rotated key.

use hawser_provider::{SecretName, Secrets};
use k8s_openapi::{Resource, api::core::v1::Secret};
use kube::{api::GetParams, core::Request};
use tokio::runtime::Handle;

use crate::{
    fault::{Fault, Result},
    own_node::ask,
};

pub(super) fn read(client: &kube::Client, SecretName { namespace, name }: &SecretName) -> Result<Secrets> {
    let failed = |cause: String| Fault::Key {
        secret: format!("{namespace}/{name}").escape_debug().to_string(),
        cause,
    };
    // They go into a URL as they are.
    if !is_name(namespace) || !is_name(name) {
        return Err(failed("no Secret can have that name".into()));
    }
    let secrets = Request::new(format!("/api/v1/namespaces/{namespace}/{}", Secret::URL_PATH_SEGMENT));
    let request = secrets.get(name, &GetParams::default()).map_err(|error| failed(error.to_string()))?;
    // As text, since the client would log a body that it cannot parse.
    let body = Handle::current().block_on(ask(client.request_text(request)));
    let body = body.map_err(|setback| failed(setback.to_string()))?;
    let secret: Secret =
        serde_json::from_str(&body).map_err(|_| failed("the reply is not a Secret".into()))?;
    let entries = secret.data.into_iter().flatten();
    Ok(entries.filter_map(|(key, value)| Some((key, String::from_utf8(value.0).ok()?))).collect())
}

fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || "-.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_to_another_namespace() {
        assert!(is_name("azure-storage-account-f1.secret"));
        for refused in ["", "..", "a/../../b/secrets/c", "a%2fb", "a?watch=1", "a#b"] {
            assert!(!is_name(refused), "{refused:?}");
        }
    }
}
