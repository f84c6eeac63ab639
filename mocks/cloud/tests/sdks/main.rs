//! Each vendor's own SDK drives its simulator, so that the simulator does not merely agree with our client.

#![cfg(test)]

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(300);

fn simulator(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hawser-mock-cloud"));
    command.args(arguments.split_whitespace()).kill_on_drop(true);
    command
}

async fn drive(cloud: &str, flags: &str, variables: &[(&str, &str)]) {
    let python = std::env::var_os("HAWSER_TEST_PYTHON")
        .expect("HAWSER_TEST_PYTHON is not set: run `make test`, which points it at a Python with the SDKs");
    let arguments = format!("{cloud} --latency 0s --empty-pages {flags}");
    let mut server = simulator(&arguments).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url =
        timeout(DEADLINE, lines.next_line()).await.unwrap().unwrap().expect("the simulator printed no URL");

    // An empty environment keeps the user's proxies and cloud credentials out of it.
    let script = Command::new(python)
        .arg(format!("{}/tests/sdks/drive_{}.py", env!("CARGO_MANIFEST_DIR"), cloud.replace('-', "_")))
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"))
        .envs(variables.iter().copied())
        .env("SIMULATOR_URL", url)
        .kill_on_drop(true)
        .output();
    let output =
        timeout(DEADLINE, script).await.expect("the script hung").expect("cannot run HAWSER_TEST_PYTHON");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn boto3_drives_ec2() {
    let flags =
        "--region eu-west-1 --instance eu-west-1a:m5d.large:i-0123456789abcdef0 --delay 100ms --max-page 5";
    let variables = [
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    drive("ec2", flags, &variables).await;
}

#[tokio::test]
async fn the_azure_sdk_drives_arm() {
    drive("arm", "--vm solo:Standard_D2s_v3:1 --vm pool/0:Standard_D2s_v3:1 --delay 100ms --max-page 2", &[])
        .await;
}

#[tokio::test]
async fn the_azure_sdk_drives_storage_accounts() {
    drive("storage-accounts", "--delay 500ms --max-page 2", &[]).await;
}

#[tokio::test]
async fn googles_sdk_drives_compute_engine() {
    let flags = "--project demo --instance us-central1-a:c3-standard-4:a --instance us-central1-b:e2-medium:b \
                 --delay 5ms --max-page 2";
    drive("gce", flags, &[("NO_GCE_CHECK", "true")]).await;
}

#[tokio::test]
async fn bad_flags_name_their_cause() {
    for (arguments, cause) in [
        ("ec2 --instance us-east-1a", "ZONE:TYPE"),
        ("ec2 --instance us-east-1a:m0.tiny", "m0.tiny"),
        ("ec2 --instance us-east-1z:m5.large", "us-east-1z"),
        ("ec2 --zone eu-west-1a", "not in the region"),
        ("ec2 --jitter 2", "from 0 to 1"),
        ("arm --vm solo", "NAME:SIZE"),
        ("gce --instance us-central1-a", "ZONE:TYPE"),
        ("gce --instance us-central1-a:z9-tiny", "z9-tiny"),
        ("gce --instance us-central1-z:e2-micro", "us-central1-z"),
        ("gce --project a/b", "--project"),
    ] {
        let output = timeout(DEADLINE, simulator(arguments).output()).await.unwrap().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(cause), "{arguments}: {stderr}");
    }
}
