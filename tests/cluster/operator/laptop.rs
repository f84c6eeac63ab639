//! The commands as an operator meets them: through kubectl, as another user, and without the cloud. On Azure.

use std::os::unix::fs::symlink;

use anyhow::{Context, Result};
use hawser_local_cluster::PATIENCE;
use hawser_local_cluster::rig::{Azure, Cloud, built_program};
use serde_json::json;

use super::expectation::blocked;
use super::row;
use crate::support::{Cluster, Manifest, claim, pod};

#[tokio::test]
async fn the_commands_work_from_a_laptop() -> Result<()> {
    let cluster = Cluster::<Azure>::start().await?;
    let zone = cluster.cloud.zones().remove(0);
    cluster.add_node("a", &zone).await?;
    let mut hawser = cluster.hawser().await?;
    tokio::try_join!(cluster.run_pod("db"), cluster.run_pod("web"))?;

    cluster.cloud.arm().set_offline_resize_only(&cluster.disk_of("db").await?.id, true)?;
    cluster.request_size("db", 8).await?;
    let cause = ["cannot resize this disk while it is attached"];
    cluster
        .wait_for_verdicts([blocked("pvc/db", "claim", &cause, "Stop the pods that use the volume")])
        .await?;

    status_shows_leases_zones_slots_and_pending_work(&cluster, &zone).await?;
    without_credentials_the_clusters_half_is_shown(&cluster).await?;
    kubectl_runs_it_as_a_plugin(&cluster).await?;
    kubectls_flags_choose_the_namespace_and_the_user(&cluster).await?;
    a_mistake_is_one_line_and_an_exit_code(&cluster).await?;

    hawser.process.terminate(PATIENCE).await?;
    let status = cluster.operator(&["status"])?.run().await?.exited(0)?;
    assert!(status.stdout.contains(": NO controller acts, and Hawser is not running\n"), "{status}");
    Ok(())
}

async fn status_shows_leases_zones_slots_and_pending_work(
    cluster: &Cluster<Azure>,
    zone: &str,
) -> Result<()> {
    // It needs no cloud, and finds the driver by itself.
    let status = async |args| cluster.operator_without_credentials(args)?.detecting().run().await?.exited(0);
    let report = status(&["status", "-o", "json"]).await?.json()?;
    let driver = &report["drivers"][0];
    assert_eq!([&driver["driver"], &driver["leadership"]["acting"]], [Azure::DRIVER, "hawser"]);
    let in_zone = json!({"zone": zone, "attached": 2, "bound": 0, "available": 0, "released": 0, "failed": 0, "bytes": 8_u64 << 30});
    assert_eq!(driver["zones"], json!([in_zone]));
    assert_eq!(driver["nodes"], json!([{"node": "a", "used": 2, "limit": 8, "isRegistered": true}]));
    assert_eq!(
        [&driver["pending"][0]["operation"], &driver["pending"][0]["object"]],
        ["resize", "pvc/default/db"]
    );

    let table = status(&["status"]).await?.stdout;
    eprintln!("$ hawser status\n{table}");
    assert!(table.starts_with("azure (disk.csi.azure.com): Hawser acts\n"), "{table}");
    let holder = driver["leadership"]["leases"][0]["holder"].as_str().context("no holder")?;
    for role in ["hawser", "provisioner", "attacher", "resizer", "snapshotter"] {
        assert_eq!(row(&table, &[role, "kube-system"])[3], holder);
    }
    assert_eq!(row(&table, &[zone]), [zone, "2", "0", "0", "0", "0", "8Gi"]);
    assert_eq!(row(&table, &["a"]), ["a", "2/8", "registered"]);
    assert!(row(&table, &["resize", "pvc/default/db"])[3].contains("attached to a running VM"), "{table}");
    Ok(())
}

async fn without_credentials_the_clusters_half_is_shown(cluster: &Cluster<Azure>) -> Result<()> {
    const MISSING: &str =
        "Not read, so this is incomplete:\n  the cloud of disk.csi.azure.com: no Azure configuration";
    let run = async |args| cluster.operator_without_credentials(args)?.run().await;
    let sound = run(&["why", "pod/web"]).await?.exited(4)?.stdout;
    eprintln!("$ hawser why pod/web\n{sound}");
    assert_eq!(row(&sound, &["attachment"])[..3], ["ok", "attachment", "attached"]);
    assert_eq!(row(&sound, &["disk"])[..3], ["??", "disk", "not read"]);
    assert!(sound.contains("in what could be read") && sound.contains(MISSING), "{sound}");

    let stuck = run(&["why", "pod/db", "-o", "json"]).await?.exited(3)?.json()?;
    let verdict = &stuck["chains"][0]["verdict"];
    assert_eq!(
        [&verdict["part"], &verdict["health"], &verdict["evidence"]],
        ["claim", "blocked", "controller"]
    );
    assert_eq!(stuck["unread"].as_array().map(Vec::len), Some(1));

    assert!(run(&["upgrade", "apply", "--yes"]).await?.exited(4)?.stdout.contains("Nothing was changed"));

    let audit = run(&["audit"]).await?.exited(4)?.stdout;
    eprintln!("$ hawser audit\n{audit}");
    assert!(audit.contains(MISSING) && !audit.contains("MISSING-DISK"), "{audit}");
    assert!(
        audit.contains("2 volumes, and nothing read in the cloud") && audit.contains("in what could be read"),
        "{audit}"
    );
    Ok(())
}

async fn kubectl_runs_it_as_a_plugin(cluster: &Cluster<Azure>) -> Result<()> {
    let plugins = tempfile::tempdir()?;
    symlink(built_program("hawser")?, plugins.path().join("kubectl-hawser"))?;
    let kubectl = async |args| {
        cluster.operator_through(cluster.cluster.kubectl(), args)?.env("PATH", plugins.path()).run().await
    };
    let stuck = kubectl(&["hawser", "why", "pvc", "db", "-n", "default"]).await?.exited(3)?;
    assert_eq!(row(&stuck.stdout, &["=>"])[1], "claim");
    let help = kubectl(&["hawser", "why", "--help"]).await?.exited(0)?;
    assert!(help.stdout.contains("Usage: kubectl hawser why"), "{help}");

    for shell in ["bash", "zsh", "fish"] {
        let script = cluster.operator(&["completions", shell])?.run().await?.exited(0)?.stdout;
        assert!(["why", "audit", "stuck-after"].iter().all(|word| script.contains(word)), "{shell}");
    }
    Ok(())
}

async fn kubectls_flags_choose_the_namespace_and_the_user(cluster: &Cluster<Azure>) -> Result<()> {
    let elsewhere = claim("web", "gold").with("metadata.namespace", "kube-public");
    cluster
        .apply([
            elsewhere,
            pod("plain", "none").with("spec", json!({"containers": [{"name": "app", "image": "app"}]})),
        ])
        .await?;
    let run = async |args| cluster.operator(args)?.run().await;
    for args in [&["why", "pvc/web", "-n", "kube-public"][..], &["why", "pvc/kube-public/web"]] {
        assert_eq!(row(&run(args).await?.exited(3)?.stdout, &["=>"])[3], "kube-public/web");
    }
    let plain = run(&["why", "pod/plain"]).await?.exited(0)?;
    assert!(plain.stdout.contains("The pod has no PersistentVolumeClaim"), "{plain}");

    let nobody = run(&["status", "--as", "nobody"]).await?.exited(1)?;
    eprintln!("{nobody}");
    assert!(
        nobody.stderr.contains("User \"nobody\" cannot") && nobody.stderr.contains("reader.yaml"),
        "{nobody}"
    );
    run(&["status", "--as", "nobody", "--as-group", "system:masters"]).await?.exited(0)?;
    Ok(())
}

async fn a_mistake_is_one_line_and_an_exit_code(cluster: &Cluster<Azure>) -> Result<()> {
    for (args, code, words) in [
        (&["why", "pod/absent"][..], 1, "pod default/absent does not exist"),
        (&["why", "node/absent"], 1, "node absent does not exist"),
        (&["why", "web"], 2, "expected a kind and a name"),
        (&["why", "secret/web"], 2, "must be pod, pvc, pv"),
        (&["status", "-o", "xml"], 2, "json"),
        (&["status", "--context", "absent"], 1, "cannot use the kubeconfig"),
        (&["completions", "dos"], 2, "bash"),
    ] {
        let outcome = cluster.operator(args)?.run().await?.exited(code)?;
        eprint!("{}", outcome.stderr);
        assert!(outcome.stdout.is_empty() && outcome.stderr.lines().count() == 1, "{outcome}");
        assert!(outcome.stderr.contains(words), "{outcome}");
    }
    Ok(())
}
