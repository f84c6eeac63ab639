use std::{env, fs::File, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use hawser_azure::{AzureDisk, Config};
use hawser_provider::Provider;
use k8s_openapi::api::core::v1::Secret;
use kube::{api::GetParams, core::Request};
use tokio::{sync::watch, time};

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
const SECRET: &str = "azure-cloud-provider";
const KEY: &str = "cloud-config";
const USUAL_FILE: &str = "/etc/kubernetes/azure.json";
/// The Secret is polled, since a watch would take more rights.
const REREAD_SECRET: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Azure (also AZURE_CREDENTIAL_FILE and the identity's AZURE_* variables)")]
#[group(skip)]
pub(super) struct Args {
    /// Read this azure.json, and not the Secret kube-system/azure-cloud-provider or the usual files
    #[arg(long, env = "HAWSER_AZURE_CONFIG", value_name = "FILE")]
    azure_config: Option<PathBuf>,
}

impl Args {
    pub(super) async fn connect(&self, client: &kube::Client) -> Result<Arc<dyn Provider>> {
        Ok(Arc::new(AzureDisk::new(self.config(client).await?)?))
    }

    /// Its credentials follow the file or Secret that it came from.
    pub(super) async fn config(&self, client: &kube::Client) -> Result<Config> {
        if let Some(path) = &self.azure_config {
            File::open(path).with_context(|| format!("cannot read --azure-config {}", path.display()))?;
            return from_file(path.clone());
        }
        let secret = format!("Secret kube-system/{SECRET}");
        let why_not = match from_secret(client).await.with_context(|| format!("cannot read {secret}"))? {
            Ok(bytes) => {
                let (sender, latest) = watch::channel(bytes);
                tokio::spawn(follow_secret(client.clone(), sender));
                return Config::following(move || Ok(latest.borrow().clone()), variable).context(secret);
            }
            Err(why_not) => why_not,
        };
        let named = env::var_os("AZURE_CREDENTIAL_FILE").filter(|path| !path.is_empty());
        let path = named.map_or_else(|| USUAL_FILE.into(), PathBuf::from);
        File::open(&path).with_context(|| {
            format!("no Azure configuration: {secret} {why_not}, and {} cannot be read", path.display())
        })?;
        from_file(path)
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok()
}

fn from_file(path: PathBuf) -> Result<Config> {
    let source = path.display().to_string();
    Config::following_file(path, variable).context(source)
}

/// Ends once nothing reads `latest`.
async fn follow_secret(client: kube::Client, latest: watch::Sender<Vec<u8>>) {
    let mut was_read = true;
    while time::timeout(REREAD_SECRET, latest.closed()).await.is_err() {
        let why_not = match time::timeout(REREAD_SECRET, from_secret(&client)).await {
            Ok(Ok(Ok(bytes))) => {
                latest.send_replace(bytes);
                was_read = true;
                continue;
            }
            Ok(Ok(Err(why_not))) => why_not.to_owned(),
            Ok(Err(error)) => format!("cannot be read: {error}"),
            Err(_) => "cannot be read in time".to_owned(),
        };
        if std::mem::take(&mut was_read) {
            tracing::warn!("keeping the last good configuration: Secret kube-system/{SECRET} {why_not}");
        }
    }
}

/// The inner error says why the Secret is passed over. It is fetched as text, because the errors of a typed
/// read quote the body.
async fn from_secret(client: &kube::Client) -> Result<Result<Vec<u8>, &'static str>> {
    let text = match client.request_text(Request::new(SECRETS).get(SECRET, &GetParams::default())?).await {
        Ok(text) => text,
        Err(kube::Error::Api(status)) if status.code == 403 => return Ok(Err("is forbidden")),
        Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Err("does not exist")),
        Err(error) => bail!(error),
    };
    let secret: Secret = serde_json::from_str(&text).map_err(|_| anyhow!("the reply is not a Secret"))?;
    Ok(secret.data.unwrap_or_default().remove(KEY).map(|bytes| bytes.0).ok_or("has no key cloud-config"))
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::ready};

    use k8s_openapi::ByteString;
    use kube::client::Body;
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_changed_secret_is_followed_through_an_outage() {
        let secret = json!({"metadata": {}, "data": {KEY: ByteString(b"new".into())}}).to_string();
        let mut replies = [(500, "broken".to_owned()), (200, secret)].into_iter().cycle();
        let api = tower::service_fn(move |_: http::Request<Body>| {
            let (status, text) = replies.next().unwrap();
            let reply = http::Response::builder().status(status).body(Body::from(text.into_bytes()));
            ready(Ok::<_, Infallible>(reply.unwrap()))
        });
        let (sender, mut latest) = watch::channel(b"old".to_vec());
        let (began, task) =
            (time::Instant::now(), tokio::spawn(follow_secret(kube::Client::new(api, "default"), sender)));

        latest.changed().await.unwrap();
        assert_eq!((latest.borrow().clone(), began.elapsed()), (b"new".to_vec(), REREAD_SECRET * 2));
        drop(latest);
        task.await.unwrap();
    }
}
