//! The drivers that the benchmark knows, each as its Helm chart runs it by default.
//!
//! The flags that name the CSI socket and the kubeconfig are added when a program starts.

use std::any::Any;
use std::path::Path;

use anyhow::Result;
use hawser_local_cluster::rig::{Azure, Cloud};

use super::wiring::{self, Wiring};

pub(super) struct Vendor {
    pub(super) name: &'static str,
    pub(super) provider: &'static str,
    /// The driver's file name.
    pub(super) program: &'static str,
    /// What the chart calls its Deployment, and the driver's container and image.
    pub(super) deployment: &'static str,
    pub(super) container: &'static str,
    pub(super) image: &'static str,
    /// The node's folder that the driver's container mounts.
    pub(super) config_dir: &'static str,
    /// Leads the driver to the simulated cloud. The files that it needs are put in the folder.
    pub(super) wire: fn(&dyn Any, &Path) -> Result<Wiring>,
    pub(super) driver: &'static [&'static str],
    pub(super) provisioner: &'static [&'static str],
    pub(super) attacher: &'static [&'static str],
    pub(super) resizer: &'static [&'static str],
}

pub(super) const VENDORS: &[Vendor] = &[AZURE_DISK];

/// From chart v1.34.5 of kubernetes-sigs/azuredisk-csi-driver.
const AZURE_DISK: Vendor = Vendor {
    name: "Azure Disk driver",
    provider: Azure::PROVIDER,
    program: "azurediskplugin",
    deployment: "csi-azuredisk-controller",
    container: "azuredisk",
    image: "azuredisk-csi",
    config_dir: "/etc/kubernetes/",
    wire: wiring::azure_disk,
    driver: &[
        "--v=5",
        // The chart listens on every address.
        "--metrics-address=127.0.0.1:0",
        "--disable-avset-nodes=false",
        "--vm-type=",
        "--drivername=disk.csi.azure.com",
        "--cloud-config-secret-name=azure-cloud-provider",
        "--cloud-config-secret-namespace=kube-system",
        "--custom-user-agent=",
        "--user-agent-suffix=OSS-helm",
        "--allow-empty-cloud-config=false",
        "--vmss-cache-ttl-seconds=-1",
        "--kube-api-qps=0",
        "--kube-api-burst=0",
        "--enable-traffic-manager=false",
        "--traffic-manager-port=7788",
        "--enable-otel-tracing=false",
        "--check-disk-lun-collision=true",
        "--vmss-detach-timeout-seconds=200",
    ],

    provisioner: &[
        "--feature-gates=Topology=true,VolumeAttributesClass=true",
        "--v=2",
        "--timeout=30s",
        "--leader-election",
        "--worker-threads=100",
        "--extra-create-metadata=true",
        "--strict-topology=true",
        "--kube-api-qps=50",
        "--kube-api-burst=100",
        "--retry-interval-max=30m",
    ],
    attacher: &[
        "--v=2",
        "--timeout=600s",
        "--leader-election",
        "--worker-threads=1000",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ],
    resizer: &[
        "--v=2",
        "--leader-election",
        "--handle-volume-inuse-error=false",
        "--feature-gates=RecoverVolumeExpansionFailure=true,VolumeAttributesClass=true",
        "--timeout=240s",
        "--retry-interval-max=30m",
    ],
};
