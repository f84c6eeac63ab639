//! EBS. What is peculiar to it is tested in the simulation.

mod inventory;

use std::{sync::Arc, time::Duration};

use aws_sdk_ec2::config::{Builder, Credentials, Region};
use hawser_aws::{Ebs, Options};
use hawser_mock_cloud::ec2::{
    self, Call, Config, Delays, Ec2, Fault, FaultHandle, NewInstance, NewVolume, Paging, Server,
};
use hawser_provider::{Power, Properties, Provider};
use serde_json::{Value, json};

use crate::{
    adapter::{Adapter, Attaches, Copies, DELAY, Migrates, PowersOff, Step, StocksOut, Tags, Tunes},
    world::Cloud,
};

#[test]
fn conforms() {
    crate::cases::Cases::<Ec2>::all().failover().tags().finish();
}

impl Adapter for Ec2 {
    const READS: &[&str] = &[
        "DescribeVolumes",
        "DescribeVolumesModifications",
        "DescribeInstances",
        "DescribeInstanceTypes",
        "DescribeSnapshots",
    ];
    const FAIL_LATE: &[Step] = &[Step::Resize];

    fn simulator() -> Self {
        Self::new(Config { delays: Delays::all(DELAY), ..Config::default() })
    }

    async fn listen(&self) -> Server {
        self.serve().await.unwrap()
    }

    fn provider(endpoint: &str) -> Arc<dyn Provider> {
        let config = Builder::new()
            .region(Region::new(Self::REGION))
            .credentials_provider(Credentials::new("test", "test", None, None, "test"))
            .endpoint_url(endpoint);
        Arc::new(Ebs::new(config, Options::default()).unwrap())
    }

    fn action(step: Step) -> &'static str {
        match step {
            Step::Create => "CreateVolume",
            Step::Attach => "AttachVolume",
            Step::Resize => "ModifyVolume",
            Step::Detach => "DetachVolume",
            Step::Delete => "DeleteVolume",
        }
    }

    fn add_fault(&self, fault: Fault) -> FaultHandle {
        self.inject(fault).unwrap()
    }

    fn fail_late(&self, _step: Step, disk: &str, words: &str) {
        self.fail_next_modification(disk, words).unwrap();
    }

    fn delay_replies(&self, latency: Duration) {
        self.set_delays(Delays { latency, ..Delays::all(DELAY) });
    }

    fn add_disk(&self) -> String {
        self.create_volume(NewVolume::new(Self::ZONES[0], 10)).unwrap()
    }

    fn outline() -> hawser_provider::Outline {
        hawser_aws::Ebs::outline()
    }

    fn add_vendors_disk(&self, volume: &str, zone: usize) -> String {
        let tags = [("CSIVolumeName", volume), ("ebs.csi.aws.com/cluster", "true")];
        let tags = tags.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        self.create_volume(NewVolume { tags, ..NewVolume::new(Self::ZONES[zone], 10) }).unwrap()
    }

    fn remove_disk(&self, handle: &str) {
        self.delete_volume(handle).unwrap();
    }
}

impl Copies for Ec2 {
    const TAKE_SNAPSHOT: &str = "CreateSnapshot";
    const DELETE_SNAPSHOT: &str = "DeleteSnapshot";

    fn snapshot_handles(&self) -> Vec<String> {
        self.snapshots().into_iter().map(|snapshot| snapshot.id).collect()
    }

    fn origin_of(&self, handle: &str) -> Option<String> {
        let volume = self.volume(handle)?;
        volume.snapshot_id.or(volume.source_volume_id)
    }
}

impl Attaches for Ec2 {
    const SMALL_SLOTS: usize = 2;
    const VERIFY_ROUND: &[&str] = &["DescribeVolumes"];
    const LIMIT_ROUND: &[&str] = &["DescribeInstances"];

    fn page_awkwardly(&self) {
        self.set_paging(Paging { max_page: Some(2), empty_pages: true });
    }

    fn asks_for_a_later_page(call: &Call) -> bool {
        call.param("NextToken").is_some()
    }

    fn add_small_machine(&self) -> String {
        self.add_instance(NewInstance::new(Self::ZONES[0], "d3.8xlarge")).unwrap()
    }

    fn remove_machine(&self, machine: &str) {
        self.terminate_instance(machine).unwrap();
    }

    fn plug(&self, handle: &str, machine: &str) {
        let letter = ('f'..='z').nth(self.attachments(machine).len()).unwrap();
        self.attach_volume(handle, machine, &format!("/dev/sd{letter}")).unwrap();
    }

    fn unplug(&self, handle: &str, machine: &str) {
        self.detach_volume(handle, machine).unwrap();
    }
}

impl PowersOff for Ec2 {
    fn set_power(&self, machine: &str, power: Power) {
        let power = match power {
            Power::Running => ec2::Power::Running,
            Power::Off => ec2::Power::Stopped,
            Power::Asleep => ec2::Power::Hibernated,
            Power::Uncertain => ec2::Power::Stopping,
        };
        Ec2::set_power(self, machine, power).unwrap();
    }
}

impl Tags for Ec2 {
    fn tags_of(&self, handle: &str) -> Properties {
        self.volume(handle).unwrap().tags
    }
}

impl StocksOut for Ec2 {
    fn exhaust_zone(&self) {
        self.set_out_of_capacity(Self::ZONES[0], "gp3", true).unwrap();
    }
}

impl Migrates for Ec2 {
    const IN_TREE_PLUGIN: &str = "kubernetes.io/aws-ebs";
    const REGION: &str = "us-east-1";

    fn in_tree_source(handle: &str) -> Value {
        json!({"volumeID": format!("aws://{}/{handle}", Self::ZONES[0]), "fsType": "ext4"})
    }

    fn inline_source(handle: &str) -> Value {
        json!({"volumeHandle": handle, "volumeAttributes": {"partition": "0"}})
    }
}

impl Tunes for Ec2 {
    const MODIFY: &str = "ModifyVolume";
    const TUNABLE: &[(&str, &str)] = &[("type", "gp3")];
    const FASTER: (&[(&str, &str)], u64) = (&[("iops", "4000"), ("throughput", "250")], 4000);

    fn iops_of(&self, handle: &str) -> Option<u64> {
        self.volume(handle)?.shape.iops.map(u64::from)
    }
}
