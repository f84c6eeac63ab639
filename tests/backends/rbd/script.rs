//! One list of commands, for Ceph and for its simulator.

use std::fs;

use anyhow::{Result, ensure};
use hawser_mock_cloud::ceph::{self, Ceph, KEY, USER};
use hawser_provider::Password;
use hawser_rbd::{Invocation, Programs, Runner};
use serde_json::{Value, json};

use super::cluster::Cluster;

pub(super) async fn the_simulator_answers_as_ceph_does(cluster: &Cluster) -> Result<()> {
    let simulator = Ceph::default();
    simulator.add_namespace("rbd", "x");
    cluster.admin("rbd namespace create rbd/x").await?;
    let key = Password::new(fs::read_to_string(cluster.dir().join("user.key"))?);
    let conf = format!("--conf={}", cluster.dir().join("ceph.conf").display());
    let mut ids = [String::new(), String::new()];

    for line in include_str!("script.txt").lines().filter(|line| !line.starts_with('#')) {
        let (program, rest) = line.split_once(' ').unwrap();
        let args = |login: &[&str], id: &str| {
            Vec::from_iter(login.iter().copied().chain(rest.split(' ')).map(|word| word.replace("IDOF", id)))
        };
        let real = args(&[&conf, "--id=hawser", "--keyfile=/proc/self/fd/0"], &ids[0]);
        let real = Programs.run(Invocation { program, args: &real, key: &key }).await?;
        let request = ceph::Invocation {
            program: program.into(),
            args: args(&[&format!("--id={USER}")], &ids[1]),
            key: KEY.into(),
        };
        let reply = simulator.handle(http::Request::new(json!(request).to_string().into())).await?;
        let simulated: ceph::Output = serde_json::from_slice(reply.body())?;

        let (printed, said) = (String::from_utf8(real.stdout)?, String::from_utf8(real.stderr)?);
        let outputs = [&printed, &simulated.stdout]
            .map(|text| serde_json::from_str(text).unwrap_or_else(|_| json!(text)));
        let is_same = real.code == Some(simulated.code)
            && agrees(&outputs[0], &outputs[1])
            && said.contains("error opening pool") == simulated.stderr.contains("error opening pool");
        ensure!(is_same, "{line}\nCeph: {:?} {printed}{said}\nsimulator: {simulated:?}", real.code);
        if outputs[0]["id"].is_string() {
            assert_eq!(outputs[0]["parent"].is_null(), outputs[1]["parent"].is_null(), "{line}");
            ids = outputs.map(|info: Value| info["id"].as_str().unwrap().into());
        }
    }
    Ok(())
}

/// Ceph prints more fields. The values of some are its own choice.
fn agrees(real: &Value, simulated: &Value) -> bool {
    match (real, simulated) {
        (Value::Object(real), Value::Object(simulated)) => {
            let is_free = |key: &str| ["id", "create_timestamp", "features"].contains(&key);
            let has = |(key, value): (&String, &Value)| {
                real.get(key).is_some_and(|real| is_free(key) || agrees(real, value))
            };
            simulated.iter().all(has)
                && real.keys().all(|key| !key.starts_with('.') || simulated.contains_key(key))
        }
        // The manager has a pool of its own.
        (Value::Array(real), Value::Array(simulated)) => {
            let real =
                Vec::from_iter(real.iter().filter(|it| it["poolname"].is_null() || it["poolname"] == "rbd"));
            real.len() == simulated.len()
                && real.iter().zip(simulated).all(|(real, other)| agrees(real, other))
        }
        _ => real == simulated,
    }
}
