//! Planted secrets reach no log, event, object or metric, even when a cloud quotes them back.

mod echo;

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use hawser_local_cluster::{
    PATIENCE,
    rig::{Aws, Azure, Cloud, Gce},
};
use hawser_mock_cloud::arm;
use serde_json::{Value, json};

use self::echo::{ECHOED, Echo, forms};
use crate::{
    support::{Cluster, Manifest, Replica, claim, class, pod, run},
    vendors::Quick,
};

const KEY_ID: &str = "AKIAPLANTED0KEY0ID00";
const SECRET_KEY: &str = "planted/secret+access/key";
const SESSION_TOKEN: &str = "planted/session+token/of=AWS==";
const CLIENT_SECRET: &str = "planted~client/secret+of=Azure";
const REFRESH_TOKEN: &str = "1//planted-refresh_token";
const TOKEN_BODY: &str = "planted-body-for-the-token-url";
const CLASS_SECRET: &str = "planted/in+the/class=secret";
const URL_PASSWORD: &str = "planted-password-in-a-url";
const PLUGIN_SECRET: &str = "planted-in-a-credential-plugin";

/// What was planted, and everything in which it must not be found.
#[derive(Default)]
struct Evidence {
    secrets: Vec<String>,
    output: String,
}

#[tokio::test]
async fn no_planted_secret_is_found_anywhere() -> Result<()> {
    let aws = Cluster::<Aws>::start().await?;
    let config = arm::Config { client_secret: CLIENT_SECRET.into(), ..Azure::quick().await?.arm().config() };
    let (azure, gce) = (aws.beside(Azure::start(config).await?).await?, aws.with_cloud::<Gce>().await?);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}});
    aws.apply([secret.with("stringData.key", CLASS_SECRET)]).await?;

    let on_gce = async {
        Ok::<_, anyhow::Error>([story(&gce, "token-url answered 401").await?, google_files(&gce).await?])
    };
    let (on_aws, on_azure, on_gce, at_start) = tokio::try_join!(
        story(&aws, ECHOED),
        story(&azure, "no Azure token"),
        on_gce,
        failed_starts(&aws, &azure, &gce)
    )?;

    let planted = [KEY_ID, SECRET_KEY, SESSION_TOKEN, CLIENT_SECRET, REFRESH_TOKEN, TOKEN_BODY];
    let planted = planted.into_iter().chain([CLASS_SECRET, URL_PASSWORD, PLUGIN_SECRET]);
    let mut all = Evidence { secrets: planted.map(String::from).collect(), output: objects(&aws).await? };
    let kubeconfig: Value = serde_saphyr::from_str(&fs::read_to_string(aws.hawser_kubeconfig())?)?;
    all.secrets.push(kubeconfig["users"][0]["user"]["token"].as_str().unwrap().into());
    for part in [on_aws, on_azure, at_start].into_iter().chain(on_gce) {
        all.secrets.extend(part.secrets);
        all.output += &part.output;
    }
    assert!(all.output.contains("cloud call") && all.output.contains("hawser_cloud_calls_total"));
    // A token request holds a secret URL-encoded, and is then encoded again.
    for secret in all.secrets.iter().flat_map(|secret| forms(secret).into_iter().take(2)) {
        // Inside a longer text, base64 spells a secret in one of three ways. A cut message may lose its end.
        let shifted = (0..3).map(|skipped| STANDARD.encode(&secret[skipped..]));
        for form in forms(&secret).into_iter().chain(shifted) {
            let start = &form[..form.len().min(16)];
            let leak = all.output.lines().find(|line| line.contains(start));
            assert_eq!(leak, None, "it shows {secret} as {form}");
        }
    }
    Ok(())
}

/// The controller for one cloud, with planted credentials and with `echo` in place of the simulator.
fn command<C: Quick>(cluster: &Cluster<C>, echo: &Echo) -> Result<Command> {
    let (mut command, dir) = (cluster.hawser_command()?, cluster.cluster.dir().join(C::PROVIDER));
    let via_echo = |text: &str| text.replace(&cluster.cloud.url(), &echo.url);
    fs::create_dir_all(&dir)?;
    for (name, value) in cluster.cloud.environment(&dir)? {
        if let Ok(file) = fs::read_to_string(&value) {
            fs::write(
                &value,
                via_echo(&file).replace("[global]", &format!("[global]\ntoken-body = {TOKEN_BODY}")),
            )?;
        }
        command.env(name, via_echo(&value));
    }
    command.envs([("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]);
    command.env("AWS_SESSION_TOKEN", SESSION_TOKEN).arg("--log-level=debug");
    Ok(command)
}

/// A volume is made and attached. Then the cloud refuses everything, until the failure has `last_words`.
async fn story<C: Quick>(cluster: &Cluster<C>, last_words: &str) -> Result<Evidence> {
    let (name, echo) = (C::PROVIDER, Echo::before(cluster.cloud.url()).await?);
    cluster.add_node(name, &cluster.cloud.zones()[0]).await?;
    let hawser = cluster.hawser_as(command(cluster, &echo)?).await?;
    let parameters =
        json!({"csi.storage.k8s.io/secret-name": "key", "csi.storage.k8s.io/secret-namespace": "default"});
    cluster.apply([class(name, parameters).with("provisioner", C::DRIVER)]).await?;
    cluster.apply([claim(name, name), pod(name, name).on(name)]).await?;
    cluster.wait_until_using(name, name).await?;

    echo.refuse_everything();
    let refused = format!("{name}-refused");
    cluster.apply([claim(&refused, name)]).await?;
    cluster.pods().delete(name, &Default::default()).await?;
    hawser.wait_for_log(ECHOED).await?;
    cluster.claim_event(&refused, "ProvisioningFailed", &[last_words]).await?;
    cluster.claim_event(name, "VolumeDetachFailed", &[]).await?;
    stop(hawser, &echo).await
}

/// A service account's key and a user's refresh token, which only Google's library reads.
async fn google_files(gce: &Cluster<Gce>) -> Result<Evidence> {
    let echo = Echo::before(gce.cloud.url()).await?;
    echo.refuse_everything();
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?.serialize_pem();
    let account = json!({
        "type": "service_account", "client_email": "hawser@example.test", "project_id": "simulated",
        "private_key_id": "1", "private_key": key,
    });
    let user = json!({
        "type": "authorized_user", "client_id": "hawser", "client_secret": CLIENT_SECRET,
        "refresh_token": REFRESH_TOKEN, "token_uri": format!("{}/token", echo.url),
    });
    let dir = tempfile::tempdir()?;
    let (config, credentials) = (dir.path().join("gce.conf"), dir.path().join("credentials.json"));
    fs::write(&config, format!("[global]\nproject-id = simulated\nzone = {}", gce.cloud.zones()[0]))?;
    let lines = key.lines().filter(|line| line.len() == 64);
    let mut evidence = Evidence { secrets: lines.map(String::from).collect(), output: String::new() };
    for (file, words) in [(account, ECHOED), (user, "no access token")] {
        fs::write(&credentials, file.to_string())?;
        let mut command = command(gce, &echo)?;
        command.env("HAWSER_GCE_CLOUD_CONFIG", &config).env("GOOGLE_APPLICATION_CREDENTIALS", &credentials);
        let hawser = gce.hawser_as(command).await?;
        hawser.wait_for_log(words).await?;
        let Evidence { secrets, output } = stop(hawser, &echo).await?;
        evidence.secrets.extend(secrets);
        evidence.output += &output;
    }
    Ok(evidence)
}

async fn failed_starts(aws: &Cluster<Aws>, azure: &Cluster<Azure>, gce: &Cluster<Gce>) -> Result<Evidence> {
    // Bound but not listening, so the port is ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let url = format!("http://me:{URL_PASSWORD}@{}", socket.local_addr()?);
    let dir = tempfile::tempdir()?;
    let file = |name: &str, text: String| {
        let path = dir.path().join(name);
        fs::write(&path, text).map(|()| path.display().to_string())
    };
    let kubeconfig = |name: &str, user: Value| {
        let config = json!({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": url}}], "users": [{"name": "c", "user": user}],
        });
        file(name, config.to_string())
    };
    let plugin = |script: &str| {
        let env = json!([{"name": "KEY", "value": PLUGIN_SECRET}]);
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script], "env": env}})
    };
    let azure_json = json!({"aadClientSecret": CLIENT_SECRET}).to_string();
    let cases = [
        (aws.hawser_command()?, "AWS_ENDPOINT_URL", url.clone(), "must be a URL"),
        (azure.hawser_command()?, "AZURE_AUTHORITY_HOST", url.clone(), "must have only"),
        (
            azure.hawser_command()?,
            "AZURE_CREDENTIAL_FILE",
            file("half", azure_json.replace('}', ""))?,
            "not JSON",
        ),
        (
            gce.hawser_command()?,
            "HAWSER_GCE_COMPUTE_ENDPOINT",
            url.replace("http", "ftp"),
            "not an https URL",
        ),
        (aws.hawser_command()?, "KUBECONFIG", kubeconfig("url", json!({}))?, "cannot reach"),
        (
            aws.hawser_command()?,
            "KUBECONFIG",
            kubeconfig("fails", plugin("echo $KEY; exit 1"))?,
            "plugin failed",
        ),
        (aws.hawser_command()?, "KUBECONFIG", kubeconfig("babbles", plugin("echo $KEY"))?, "plugin failed"),
    ];
    let runs = cases.into_iter().map(async |(mut command, variable, value, words)| {
        command.env(variable, value).arg("--log-level=debug");
        let (code, output) = run(command).await?;
        ensure!(code == Some(1) && output.contains(words), "{variable}: {output}");
        Ok(output)
    });
    Ok(Evidence { secrets: Vec::new(), output: futures::future::try_join_all(runs).await?.concat() })
}

async fn stop(mut hawser: Replica, echo: &Echo) -> Result<Evidence> {
    let (_, metrics) = hawser.get("/metrics").await?;
    hawser.process.terminate(PATIENCE).await?;
    let secrets = Vec::from_iter(echo.credentials_seen());
    ensure!(!secrets.is_empty(), "no request had credentials");
    Ok(Evidence { secrets, output: metrics + &hawser.process.log() })
}

/// Every kind that the controller writes.
async fn objects(cluster: &Cluster) -> Result<String> {
    let core = ["events", "persistentvolumeclaims", "persistentvolumes", "nodes"]
        .map(|kind| format!("/api/v1/{kind}"));
    let others = ["/apis/storage.k8s.io/v1/volumeattachments", "/apis/coordination.k8s.io/v1/leases"];
    let mut text = String::new();
    for path in core.iter().map(String::as_str).chain(others) {
        let list: Value =
            cluster.cluster.client().request(http::Request::get(path).body(Vec::new())?).await?;
        text += &format!("{list:#}\n");
    }
    Ok(text)
}
