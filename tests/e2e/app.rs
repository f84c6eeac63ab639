//! A StatefulSet of one pod, with data that can be checked wherever the pod goes.

use anyhow::{Result, ensure};
use hawser_local_cluster::pods::{BUSYBOX_IMAGE, Cluster, RealCloud};
use hawser_local_cluster::{wait_for, wait_for_object};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};

const GIB: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Ext4,
    Xfs,
    Raw,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
            Self::Raw => "raw",
        }
    }

    /// A filesystem is written through a `subPath`, and read both through that and from its root.
    fn write(self) -> &'static str {
        match self {
            Self::Raw => "dd of=/dev/data bs=1M conv=fsync",
            // No sync: unmounting has to see to that.
            _ => "cat >/part/file",
        }
    }

    fn read(self) -> &'static str {
        match self {
            Self::Raw => "head -c 4194304 /dev/data",
            _ => "cmp /part/file /data/part/file; cat /data/part/file",
        }
    }
}

pub(crate) struct App<'a, C> {
    cluster: &'a Cluster<C>,
    name: &'static str,
    format: Format,
    pub(crate) pod: String,
    pub(crate) claim: String,
    checksum: String,
}

impl<'a, C: RealCloud> App<'a, C> {
    /// Waits for it to run on `node` with a new volume of 1 GiB, and writes random data there.
    pub(crate) async fn start(cluster: &'a Cluster<C>, format: Format, node: &str) -> Result<Self> {
        let name = format.name();
        cluster.cluster.apply(&class::<C>(name, format).to_string()).await?;
        cluster.cluster.apply(&stateful_set(name, format).to_string()).await?;
        let mut app = Self::named(cluster, name, format, String::new());
        app.wait_until_on(node).await?;
        app.write().await?;
        app.check_on(node).await?;
        Ok(app)
    }

    /// Replaces its data.
    pub(crate) async fn write(&mut self) -> Result<()> {
        let write = self.format.write();
        let script = format!(
            "head -c 4194304 /dev/urandom >/dev/shm/data; sha256sum </dev/shm/data; {write} </dev/shm/data"
        );
        self.checksum = self.run(&script).await?;
        Ok(())
    }

    /// Snapshots its volume, and restores that into a claim of `gib` for `node`. The copy has yet to be
    /// [started](Self::start_copy).
    pub(crate) async fn restore(&self, name: &'static str, gib: u32, node: &str) -> Result<Self> {
        self.cluster.request_snapshot(name, &self.claim).await?;
        self.cluster.wait_for_snapshot(name).await?;
        let copy = Self::named(self.cluster, name, self.format, self.checksum.clone());
        let claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": copy.claim, "annotations": {"volume.kubernetes.io/selected-node": node}},
            "spec": {
                "storageClassName": self.name,
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": format!("{gib}Gi")}},
                "dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": name},
            },
        });
        self.cluster.cluster.apply(&claim.to_string()).await?;
        self.cluster.wait_for_size(&copy.claim, gib).await?;
        self.cluster.snapshots().delete(name, &DeleteParams::default()).await?;
        Ok(copy)
    }

    /// It must find what the original wrote.
    pub(crate) async fn start_copy(&self, node: &str) -> Result<()> {
        let mut set = stateful_set(self.name, self.format);
        set["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        self.cluster.cluster.apply(&set.to_string()).await?;
        self.check_on(node).await
    }

    pub(crate) async fn run(&self, script: &str) -> Result<String> {
        self.cluster.exec(&self.pod, script).await
    }

    /// Waits for the pod to run on `node`, where it must find what it last wrote, on a disk that only that node has.
    pub(crate) async fn check_on(&self, node: &str) -> Result<()> {
        self.wait_until_on(node).await?;
        let (pod, written) = (&self.pod, &self.checksum);
        let read = self.run(&format!("({}) | sha256sum", self.format.read())).await?;
        ensure!(read == *written, "{pod} wrote {written}, but on {node} it reads {read}");

        let (disk, machine) =
            (self.cluster.disk_of(&self.claim).await?, self.cluster.machine_of(node).await?);
        let holders: Vec<_> = disk.attachments.iter().map(|held| &held.machine).collect();
        ensure!(holders == [&machine], "{pod} runs on {machine}, but its disk is {disk:?}");
        let device = self.cluster.disks().device(&machine, &disk.id);
        let device = device.and_then(|path| Some(path.file_name()?.to_str()?.to_owned())).unwrap_or_default();
        if self.format != Format::Raw {
            let mounted = self.run(r#"awk '$2 == "/data" { print $1, $3 }' /proc/mounts"#).await?;
            let expected = format!("/dev/{device} {}", self.format.name());
            ensure!(mounted == expected, "{pod} has {mounted:?} at /data, not {expected:?}");
        }
        Ok(())
    }

    /// Waits for the claim to report a size, which the pod must then see.
    pub(crate) async fn check_size(&self, gib: u32) -> Result<()> {
        self.cluster.wait_for_size(&self.claim, gib).await?;
        let script = match self.format {
            Format::Raw => "blockdev --getsize64 /dev/data",
            _ => "echo $(($(df -Pk /data | awk 'NR == 2 { print $2 }') * 1024))",
        };
        let (seen, full): (u64, _) = (self.run(script).await?.parse()?, u64::from(gib) * GIB);
        // A filesystem keeps some for itself.
        let least = if self.format == Format::Raw { full } else { full / 10 * 9 };
        ensure!((least..=full).contains(&seen), "{} sees {seen} bytes of {gib} GiB", self.pod);
        Ok(())
    }

    /// Waits for kubelet to report the volume's usage, which it gets from the node plugin.
    pub(crate) async fn wait_for_usage(&self, node: &str) -> Result<()> {
        let path = format!("/api/v1/nodes/{node}/proxy/stats/summary");
        wait_for(&format!("kubelet to report the usage of {}", self.claim), async || {
            let request = http::Request::get(&path).body(Vec::new())?;
            let summary: Value = self.cluster.cluster.client().request(request).await?;
            let pods = summary["pods"].as_array().into_iter().flatten();
            let mut volumes = pods.filter_map(|pod| pod["volume"].as_array()).flatten();
            let usage =
                volumes.find(|volume| volume["pvcRef"]["name"] == *self.claim).unwrap_or(&Value::Null);
            ensure!(usage["usedBytes"].as_u64() >= Some(4 << 20), "{usage}");
            Ok(())
        })
        .await
    }

    /// Its claim goes with it.
    pub(crate) async fn delete(self) -> Result<()> {
        self.cluster.kubectl(&["delete", "statefulset", self.name]).await.map(drop)
    }

    fn named(cluster: &'a Cluster<C>, name: &'static str, format: Format, checksum: String) -> Self {
        Self { cluster, name, format, pod: format!("{name}-0"), claim: format!("data-{name}-0"), checksum }
    }

    async fn wait_until_on(&self, node: &str) -> Result<()> {
        let runs_there = |pod: &Pod| is_ready(pod) && node_of(pod) == node;
        wait_for_object(&self.cluster.pods(), &self.pod, &format!("ready on {node}"), runs_there)
            .await
            .map(drop)
    }
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && condition(pod, "Ready")["status"] == "True"
}

/// Those of a component of the chart.
pub(crate) async fn ready_pods<C: RealCloud>(cluster: &Cluster<C>, component: &str) -> Result<Vec<Pod>> {
    let selector = ListParams::default().labels(&format!("app.kubernetes.io/component={component}"));
    let pods = Api::<Pod>::namespaced(cluster.cluster.client(), "kube-system").list(&selector).await?;
    Ok(pods.into_iter().filter(is_ready).collect())
}

pub(crate) fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

pub(crate) fn condition(pod: &Pod, kind: &str) -> Value {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    json!(conditions.find(|condition| condition.type_ == kind))
}

pub(crate) async fn drain<C: RealCloud>(cluster: &Cluster<C>, node: &str) -> Result<()> {
    cluster.kubectl(&["drain", node, "--ignore-daemonsets", "--delete-emptydir-data"]).await.map(drop)
}

pub(crate) fn class<C: RealCloud>(name: &str, format: Format) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": C::DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": true,
        // ext4 is the default.
        "parameters": (format == Format::Xfs).then(|| json!({"csi.storage.k8s.io/fstype": "xfs"})),
    })
}

/// Its claims are of the class with the same name.
pub(crate) fn stateful_set(name: &str, format: Format) -> Value {
    let mut container = json!({"name": "app", "image": BUSYBOX_IMAGE, "imagePullPolicy": "Never"});
    let (mode, user) = if format == Format::Raw {
        container["volumeDevices"] = json!([{"name": "data", "devicePath": "/dev/data"}]);
        ("Block", json!({}))
    } else {
        container["volumeMounts"] = json!([
            {"name": "data", "mountPath": "/data"},
            {"name": "data", "mountPath": "/part", "subPath": "part"},
        ]);
        ("Filesystem", json!({"runAsUser": 1000, "fsGroup": 2000}))
    };
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "podManagementPolicy": "Parallel",
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [container], "securityContext": user},
            },
            "volumeClaimTemplates": [{
                "metadata": {"name": "data"},
                "spec": {
                    "storageClassName": name,
                    "accessModes": ["ReadWriteOnce"],
                    "volumeMode": mode,
                    "resources": {"requests": {"storage": "1Gi"}},
                },
            }],
        },
    })
}
