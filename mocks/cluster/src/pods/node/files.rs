//! A node's folder, which is `/run/node` on the node.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::process::{Resource, getrlimit};
use serde_json::{Value, json};

use super::Plan;
use super::cgroups::Cgroup;
use crate::control_plane::SERVICE_ADDRESS;
use crate::pods::images::BUSYBOX_IMAGE;
use crate::rig::write_file;

const CHARACTER_DEVICES: [(&str, u32, u32); 8] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
    ("kmsg", 1, 11),
    ("tty", 5, 0),
    ("loop-control", 10, 237),
];
const LOOP_MAJOR: u32 = 7;
/// Kubelet is given the machine's first free loop device, and opens it by name.
const LOOP_DEVICES: u32 = 256;

pub(super) fn lay_out(dir: &Path) -> Result<()> {
    for folder in ["bin", "cni", "lib", "log", "dev/pts", "dev/shm"] {
        fs::create_dir_all(dir.join(folder))?;
    }
    make_devices(&dir.join("dev")).context("cannot make device files")
}

/// What one boot needs.
pub(super) fn write(plan: &Plan<'_>, cgroups: &[Cgroup]) -> Result<()> {
    let dir = &plan.dir;
    let line = |group: &Cgroup| format!("{} {}\n", group.mount.display(), group.path.display());
    write_file(dir, "cgroups", &cgroups.iter().map(line).collect::<String>())?;
    write_file(dir, "init.sh", include_str!("init.sh"))?;
    let losetup = write_file(dir, "bin/losetup", include_str!("losetup.sh"))?;
    fs::set_permissions(losetup, Permissions::from_mode(0o755))?;
    write_file(dir, "cni/pods.conflist", &pod_network(plan).to_string())?;
    write_file(dir, "containerd.toml", &containerd(&plan.host.cni))?;
    write_file(dir, "kubeconfig", &plan.kubeconfig)?;
    write_file(dir, "kubelet.json", &kubelet(plan).to_string())?;
    write_file(dir, "kubelet.flags", &kubelet_flags(plan).join("\n"))?;
    for (name, contents) in plan.files {
        fs::set_permissions(write_file(dir, name, contents)?, Permissions::from_mode(0o600))?;
    }
    Ok(())
}

fn make_devices(dev: &Path) -> Result<()> {
    let make = |name: &str, kind, major, minor| {
        mknodat(CWD, dev.join(name), kind, Mode::RUSR | Mode::WUSR, makedev(major, minor))
    };
    for (name, major, minor) in CHARACTER_DEVICES {
        make(name, FileType::CharacterDevice, major, minor)?;
    }
    for minor in 0..LOOP_DEVICES {
        make(&format!("loop{minor}"), FileType::BlockDevice, LOOP_MAJOR, minor)?;
    }
    // runc hands this one to containers of any user.
    fs::set_permissions(dev.join("null"), Permissions::from_mode(0o666))?;
    symlink("pts/ptmx", dev.join("ptmx"))?;
    Ok(symlink("/proc/self/fd", dev.join("fd"))?)
}

fn pod_network(plan: &Plan<'_>) -> Value {
    let addresses = json!({"type": "host-local", "subnet": plan.port.pod_subnet()});
    let bridge = json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": addresses});
    json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
}

fn containerd(cni: &Path) -> String {
    format!(
        r#"version = 2
# These would create /opt/containerd and load a kernel module.
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX_IMAGE}"
# A profile would be loaded for the whole machine.
disable_apparmor = true
# Lowering a score takes CAP_SYS_RESOURCE, which sandboxes withhold.
restrict_oom_score_adj = true
cni = {{ bin_dir = {cni:?}, conf_dir = "/run/node/cni" }}
"#
    )
}

fn kubelet(plan: &Plan<'_>) -> Value {
    let taint = |key| json!({"key": key, "effect": "NoSchedule"});
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "providerID": plan.machine.provider_id,
        "registerWithTaints": plan.taints.iter().map(taint).collect::<Vec<_>>(),
        // Nothing outside the cluster can reach it.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "volumePluginDir": "/var/lib/kubelet/flexvolume",
        // Nothing looks names up, but without a server every pod gets a warning.
        "clusterDNS": [SERVICE_ADDRESS.to_string()],
        "resolvConf": "",
        "makeIPTablesUtilChains": false,
        // Take the machine as it is.
        "failCgroupV1": false,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "maxOpenFiles": getrlimit(Resource::Nofile).maximum,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "10Mi"},
        // A pod's sync is what notices that its volume has grown.
        "syncFrequency": "3s",
        "volumeStatsAggPeriod": "5s",
        "nodeStatusUpdateFrequency": "4s",
    })
}

fn kubelet_flags(plan: &Plan<'_>) -> Vec<String> {
    // Labels outside Kubernetes' own domain come from the node plugin, not from the cloud's controller manager.
    let from_plugin = |key: &String| {
        !key.contains("kubernetes.io/") && plan.machine.plugins.iter().any(|p| p.topology_keys.contains(key))
    };
    let labels = plan.machine.labels.iter().filter(|(key, _)| !from_plugin(key));
    let mut flags = ["--config=kubelet.json", "--kubeconfig=kubeconfig", "--v=2"].map(String::from).to_vec();
    flags.push(format!("--node-ip={}", plan.port.address()));
    flags.extend(labels.map(|(key, value)| format!("--node-labels={key}={value}")));
    flags
}
