//! The OpenStack simulator's true state.

use hawser_mock_cloud::{
    calls::Call,
    openstack::{OpenStack, Server, Volume},
};
use serde_json::Value;

use super::{Cloud, Disk, Holder, Stage};

pub(crate) const PV_NAME: &str = "csi.storage.k8s.io/pv/name";

impl Cloud for OpenStack {
    const DRIVER: &str = "cinder.csi.openstack.org";
    const ZONE_KEY: &str = "topology.cinder.csi.openstack.org/zone";
    const ZONES: [&str; 3] = ["az1", "az2", "az3"];
    const IN_TREE_SOURCE: (&str, &str) = ("cinder", "volumeID");
    const SNAPSHOT_PARAMETERS: &[(&str, &str)] = &[("force-create", "true")];

    fn add_machine(&self, zone: &str) -> String {
        self.add_server(zone).unwrap()
    }

    fn provider_id(&self, machine: &str) -> Option<String> {
        Some(format!("openstack:///{machine}"))
    }

    fn disk(&self, handle: &str) -> Option<Disk> {
        self.volume(handle).map(|volume| disk(volume, &self.servers()))
    }

    fn provisioned(&self) -> Vec<Disk> {
        let servers = self.servers();
        let volumes = self.volumes().into_iter().filter(|volume| volume.metadata.contains_key(PV_NAME));
        volumes.map(|volume| disk(volume, &servers)).collect()
    }

    fn published_device(_handle: &str, metadata: &Value) -> Option<String> {
        metadata["DevicePath"].as_str().map(Into::into)
    }

    fn log(&self) -> Vec<Call> {
        self.calls()
    }

    fn is_change(call: &Call) -> bool {
        !call.action.starts_with("tokens.") && !matches!(call.action.rsplit('.').next(), Some("get" | "list"))
    }

    /// The simulator has no action that resets a state or forces, and logs one under its method and path.
    fn is_forced(call: &Call) -> bool {
        call.action.contains(' ')
            || call.param("force").or(call.param("cascade")).is_some()
            || (call.action == "volumes.extend" && !call.params["body"].contains("os-extend"))
    }
}

pub(crate) fn stage(status: &str) -> Stage {
    match status {
        "creating" | "error" => Stage::Creating,
        "deleting" => Stage::Deleting,
        _ => Stage::Usable,
    }
}

/// A server holds it while either service says so.
fn disk(volume: Volume, servers: &[Server]) -> Disk {
    let holder = |server: &Server| {
        let (in_nova, in_cinder) =
            (server.mapping(&volume.id), volume.attachments.iter().find(|held| held.server == server.id));
        let device = in_nova.map(|mapping| &mapping.device).or(in_cinder.map(|held| &held.device))?;
        let is_complete = in_nova.is_some() && in_cinder.is_some_and(|held| held.status == "attached");
        Some(Holder {
            machine: server.id.clone(),
            device: device.clone(),
            attached: is_complete && volume.status != "detaching",
        })
    };
    Disk {
        holders: servers.iter().filter_map(holder).collect(),
        stage: stage(volume.status),
        handle: volume.id,
        zone: volume.zone,
        gib: volume.gib,
    }
}
