//! Finds the cluster as kubectl does.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use http::{Method, Request, Response};
use kube::{
    Config,
    client::{AuthError, Body},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

/// What a [`read_only`] client answers to a write.
pub(crate) const READ_ONLY: u16 = 405;
const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
#[group(skip)]
pub(crate) struct Args {
    /// [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, env = "HAWSER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "HAWSER_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl Args {
    pub(crate) async fn config(&self) -> Result<Config> {
        self.config_with(KubeConfigOptions::default()).await
    }

    /// `overrides` may replace the context's cluster and user.
    pub(crate) async fn config_with(&self, overrides: KubeConfigOptions) -> Result<Config> {
        let mut config = if self.uses_kubeconfig() || overrides.cluster.is_some() || overrides.user.is_some()
        {
            self.read_kubeconfig(overrides).await?
        } else {
            Config::incluster()
                .map_err(|_| anyhow!("no cluster found: set --kubeconfig or KUBECONFIG, or run in a pod"))?
        };
        // A write that the client repeated by itself could outlive the lease that allowed it.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Longer than a quiet watch.
        config.read_timeout = Some(Duration::from_secs(330));
        Ok(config)
    }

    fn uses_kubeconfig(&self) -> bool {
        self.kubeconfig.is_some()
            || self.context.is_some()
            || env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
            || env::home_dir().is_some_and(|home| home.join(".kube/config").exists())
    }

    async fn read_kubeconfig(&self, overrides: KubeConfigOptions) -> Result<Config> {
        let (file, name) = match &self.kubeconfig {
            Some(path) => (Kubeconfig::read_from(path), path.display().to_string()),
            None => (Kubeconfig::read(), env::var("KUBECONFIG").unwrap_or_else(|_| "~/.kube/config".into())),
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..overrides };
        let config = async { Config::from_custom_kubeconfig(file?, &options).await };
        config.await.map_err(|error| anyhow!("cannot use the kubeconfig {name}: {}", explain(error)))
    }
}

pub(crate) fn client(config: Config) -> Result<kube::Client> {
    kube::Client::try_from(config).map_err(|error| match error {
        // These quote the plugin's environment and what it printed.
        kube::Error::Auth(
            AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_) | AuthError::AuthExec(_),
        ) => {
            anyhow!("the kubeconfig's credential plugin failed; run it by hand to see why")
        }
        error => anyhow!("cannot use the kubeconfig: {error}"),
    })
}

/// Sends no request that could change the cluster, whatever its user may do.
pub(crate) fn read_only(client: kube::Client) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let guard = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move {
            if request.method() == Method::GET
                || request.uri().path().starts_with("/apis/authorization.k8s.io/")
            {
                return client.send(request).await;
            }
            let status = serde_json::json!({"status": "Failure", "code": READ_ONLY, "message": "this command only reads"});
            Response::builder()
                .status(READ_ONLY)
                .body(status.to_string().into_bytes().into())
                .map_err(kube::Error::HttpError)
        }
    });
    kube::Client::new(guard, namespace)
}

pub(crate) fn pod_namespace() -> Option<String> {
    Some(std::fs::read_to_string(POD_NAMESPACE).ok()?.trim().to_owned())
}

fn explain(error: KubeconfigError) -> String {
    match error {
        // The parser's own message quotes the file, tokens and all.
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!("it is not valid at line {}, column {}", at.line(), at.column()),
            None => "it is not valid".into(),
        },
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        KubeconfigError::CurrentContextNotSet => {
            "it has no current-context; set one, or pass --context".into()
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::ready};

    use super::*;

    #[tokio::test]
    async fn a_read_only_client_lets_no_write_through() {
        let server =
            tower::service_fn(|_: Request<Body>| ready(Ok::<_, Infallible>(Response::new(Body::empty()))));
        let client = read_only(kube::Client::new(server, "default"));
        let review = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let nodes = "/api/v1/nodes";
        for (method, path, code) in [
            ("GET", nodes, 200),
            ("POST", review, 200),
            ("POST", nodes, 405),
            ("PATCH", nodes, 405),
            ("DELETE", nodes, 405),
        ] {
            let request = Request::builder().method(method).uri(path).body(Body::empty()).unwrap();
            assert_eq!(client.send(request).await.unwrap().status(), code, "{method} {path}");
        }
    }
}
