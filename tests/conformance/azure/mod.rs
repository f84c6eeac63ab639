//! Azure Disk. The shared cases run on a uniform scale set.

mod copies;
mod disks;
mod inventory;
mod updates;

use std::{sync::Arc, time::Duration};

use hawser_azure::AzureDisk;
use hawser_mock_cloud::arm::{
    self as simulator, Arm, Call, Config, Delays, Error, Fault, FaultHandle, NewDisk, Paging, Server, Vm,
};
use hawser_provider::{Power, Properties, Provider};
use serde_json::{Value, json};

use crate::{
    adapter::{Adapter, Attaches, Copies, DELAY, Migrates, PowersOff, Step, StocksOut, Tags, Tunes},
    world::{Cloud, Node, clouds::arm},
};

type World = crate::world::World<Arm>;

const UPDATE_VM: &str = "VirtualMachineScaleSetVMs.AttachDetachDataDisks";

#[test]
fn conforms() {
    crate::cases::Cases::<Arm>::all().failover().tags().finish();
}

impl Adapter for Arm {
    const READS: &[&str] = &[
        "Disks.Get",
        "Disks.List",
        "Disks.ListByResourceGroup",
        "DiskOperations.Get",
        "Operations.Get",
        "Snapshots.Get",
        "Snapshots.ListByResourceGroup",
        "VirtualMachineScaleSetVMs.Get",
        "VirtualMachineScaleSetVMs.List",
    ];
    const FAIL_LATE: &[Step] = &Step::ALL;

    fn simulator() -> Self {
        Self::new(Config { delays: Delays::all(DELAY), ..Config::default() })
    }

    async fn listen(&self) -> Server {
        self.serve().await.unwrap()
    }

    fn provider(endpoint: &str) -> Arc<dyn Provider> {
        let account = Config::default();
        let file = json!({
            "tenantId": account.tenant_id,
            "subscriptionId": account.subscription_id,
            "resourceGroup": account.resource_group,
            "location": account.location,
            "aadClientId": account.client_id,
            "aadClientSecret": account.client_secret,
            "resourceManagerEndpoint": endpoint,
        });
        let env = |name: &str| (name == "AZURE_AUTHORITY_HOST").then(|| endpoint.to_owned());
        let config = hawser_azure::Config::parse(file.to_string().as_bytes(), &env).unwrap();
        Arc::new(AzureDisk::new(config).unwrap())
    }

    fn action(step: Step) -> &'static str {
        match step {
            Step::Create => "Disks.CreateOrUpdate",
            Step::Attach | Step::Detach => UPDATE_VM,
            Step::Resize => "Disks.Update",
            Step::Delete => "Disks.Delete",
        }
    }

    fn add_fault(&self, fault: Fault) -> FaultHandle {
        self.inject(fault).unwrap()
    }

    fn fail_late(&self, step: Step, disk: &str, words: &str) {
        let resource = match step {
            Step::Create => self.disk_id(disk),
            Step::Attach | Step::Detach => self.vms().remove(0).id,
            Step::Resize | Step::Delete => disk.into(),
        };
        self.fail_next_operation(&resource, Error::new(500, "InternalDiskManagementError", words)).unwrap();
    }

    fn delay_replies(&self, latency: Duration) {
        self.set_delays(Delays { latency, ..Delays::all(DELAY) });
    }

    fn add_disk(&self) -> String {
        self.create_disk(NewDisk::new(format!("Old-{}", self.disks().len()), Some("1"), 10)).unwrap()
    }

    fn outline() -> hawser_provider::Outline {
        hawser_azure::AzureDisk::outline()
    }

    fn add_vendors_disk(&self, volume: &str, zone: usize) -> String {
        let tags =
            [("k8s-azure-created-by", "kubernetes-azure-dd"), ("kubernetes.io-created-for-pv-name", volume)];
        let new = NewDisk::new(volume, Self::ZONES[zone].strip_prefix("eastus-"), 10);
        self.create_disk(NewDisk { tags: tags.map(|(key, value)| (key.into(), value.into())).into(), ..new })
            .unwrap()
    }

    fn remove_disk(&self, handle: &str) {
        self.delete_disk(handle).unwrap();
    }
}

impl Copies for Arm {
    const TAKE_SNAPSHOT: &str = "Snapshots.CreateOrUpdate";
    const DELETE_SNAPSHOT: &str = "Snapshots.Delete";

    fn snapshot_handles(&self) -> Vec<String> {
        self.snapshots().into_iter().map(|snapshot| snapshot.id).collect()
    }

    fn origin_of(&self, handle: &str) -> Option<String> {
        Self::disk(self, handle)?.source().map(str::to_owned)
    }
}

impl Attaches for Arm {
    const SMALL_SLOTS: usize = 4;
    const VERIFY_ROUND: &[&str] = &["Disks.ListByResourceGroup", "VirtualMachineScaleSetVMs.List"];
    const LIMIT_ROUND: &[&str] = &["VirtualMachineScaleSetVMs.List"];

    fn page_awkwardly(&self) {
        self.set_paging(Paging { max_page: Some(2), empty_pages: true });
    }

    fn asks_for_a_later_page(call: &Call) -> bool {
        call.param("$skiptoken").is_some()
    }

    fn add_small_machine(&self) -> String {
        arm::add_instance(self, Self::ZONES[0], "Standard_D2s_v5")
    }

    fn remove_machine(&self, machine: &str) {
        self.delete_vm(&arm::vm(self, machine).unwrap().id).unwrap();
    }

    fn plug(&self, handle: &str, machine: &str) {
        self.attach_disk(handle, &arm::vm(self, machine).unwrap().id, None).unwrap();
    }

    fn unplug(&self, handle: &str, machine: &str) {
        self.detach_disk(handle, &arm::vm(self, machine).unwrap().id).unwrap();
    }
}

impl PowersOff for Arm {
    fn set_power(&self, machine: &str, power: Power) {
        let power = match power {
            Power::Running => simulator::Power::Running,
            Power::Off => simulator::Power::Deallocated,
            Power::Asleep => simulator::Power::Hibernated,
            Power::Uncertain => simulator::Power::Stopping,
        };
        Self::set_power(self, &arm::vm(self, machine).unwrap().id, power).unwrap();
    }
}

impl Tags for Arm {
    fn tags_of(&self, handle: &str) -> Properties {
        Self::disk(self, handle).unwrap().tags
    }
}

impl StocksOut for Arm {
    fn exhaust_zone(&self) {
        self.set_out_of_capacity(Some("1"), "StandardSSD_LRS", true).unwrap();
    }
}

impl Migrates for Arm {
    const IN_TREE_PLUGIN: &str = "kubernetes.io/azure-disk";
    const REGION: &str = "eastus";

    fn in_tree_source(handle: &str) -> Value {
        let name = handle.rsplit('/').next();
        json!({"diskName": name, "diskURI": handle, "kind": "Managed", "cachingMode": "ReadOnly", "fsType": "ext4"})
    }

    fn inline_source(handle: &str) -> Value {
        json!({"volumeHandle": handle, "volumeAttributes": {"kind": "Managed", "cachingmode": "ReadWrite"}})
    }
}

impl Tunes for Arm {
    const MODIFY: &str = "Disks.Update";
    const TUNABLE: &[(&str, &str)] = &[("skuName", "PremiumV2_LRS")];
    const FASTER: (&[(&str, &str)], u64) = (&[("DiskIOPSReadWrite", "4000")], 4000);

    fn iops_of(&self, handle: &str) -> Option<u64> {
        Self::disk(self, handle)?.shape.iops.map(u64::from)
    }
}

impl World {
    fn vm(&self, node: &Node) -> Vm {
        arm::vm(&self.cloud, &node.machine).unwrap()
    }
}
