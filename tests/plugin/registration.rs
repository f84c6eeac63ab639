//! What the plugin tells kubelet, and when it lets pods onto the node.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use hawser_mock_apiserver::{Fault, Kind, Requests, Verb};
use hawser_node::wire::csi::identity_client::IdentityClient;
use hawser_node::wire::csi::node_client::NodeClient;
use hawser_node::wire::csi::node_service_capability::{Type, rpc};
use hawser_node::wire::csi::{
    GetPluginInfoRequest, NodeGetCapabilitiesRequest, NodeGetInfoRequest, NodeGetInfoResponse,
};
use hawser_node::wire::registration::registration_client::RegistrationClient;
use hawser_node::wire::registration::{InfoRequest, RegistrationStatus};
use serde_json::{Value, json};

use crate::support::*;

/// For an `m5d.large`. The table errs low.
const TABLE_LIMIT: i64 = 23;

/// What kubelet's plugin watcher does with a socket that it finds.
async fn register(node: &Node) -> NodeGetInfoResponse {
    let mut registrar = RegistrationClient::new(Node::dial(&node.registration_socket()));
    eventually("the registrar", async || registrar.get_info(InfoRequest {}).await.is_ok()).await;
    let plugin = registrar.get_info(InfoRequest {}).await.unwrap().into_inner();
    assert_eq!((&*plugin.r#type, &*plugin.name), ("CSIPlugin", node.cloud.driver));
    assert_eq!(
        (plugin.endpoint.as_ref(), &*plugin.supported_versions[0]),
        (node.socket().as_path(), "1.0.0")
    );
    let info = node_info(node).await;
    let accepted = RegistrationStatus { plugin_registered: true, error: String::new() };
    registrar.notify_registration_status(accepted).await.unwrap();
    info
}

async fn node_info(node: &Node) -> NodeGetInfoResponse {
    NodeClient::new(node.channel()).node_get_info(NodeGetInfoRequest {}).await.unwrap().into_inner()
}

async fn capabilities(node: &Node) -> Vec<rpc::Type> {
    let reply = NodeClient::new(node.channel()).node_get_capabilities(NodeGetCapabilitiesRequest {}).await;
    let capabilities = reply.unwrap().into_inner().capabilities.into_iter();
    capabilities.filter_map(|it| it.r#type).map(|Type::Rpc(rpc)| rpc.r#type()).collect()
}

fn publish_limit(node: &Node, machine: &str, limit: u32) {
    let record = json!({"v": 1, "machine": machine, "limit": limit}).to_string();
    let annotations = json!({format!("hawser.dev/volume-limit.{}", node.cloud.driver): record});
    node.api.patch(Kind::Node, NODE, json!({"metadata": {"annotations": annotations}})).unwrap();
}

fn registers_as(hardware: Hardware, id: impl Fn(&Cloud) -> &str, topology: &[(&str, &str)], limit: i64) {
    isolated(async {
        let node = Node::start(hardware).await;
        let info = register(&node).await;
        assert_eq!((&*info.node_id, info.max_volumes_per_node), (id(&node.cloud), limit));
        let topology: BTreeMap<_, _> =
            topology.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        assert_eq!(info.accessible_topology.unwrap().segments, topology);
        let plugin = IdentityClient::new(node.channel()).get_plugin_info(GetPluginInfoRequest {}).await;
        assert_eq!(plugin.unwrap().into_inner().name, node.cloud.driver);
    });
}

#[test]
fn aws_registers_as_the_vendor_does() {
    let zone = "us-east-1a";
    let topology = [
        ("kubernetes.io/os", "linux"),
        ("topology.ebs.csi.aws.com/zone", zone),
        ("topology.kubernetes.io/zone", zone),
    ];
    registers_as(Hardware::AwsNitro, |cloud| &cloud.machine, &topology, TABLE_LIMIT);
}

#[test]
fn azure_registers_as_the_vendor_does() {
    let topology =
        [("topology.disk.csi.azure.com/zone", "eastus-1"), ("topology.kubernetes.io/zone", "eastus-1")];
    registers_as(Hardware::AzureScsi, |_| NODE, &topology, 8);
}

#[test]
fn gce_registers_as_the_vendor_does() {
    registers_as(
        Hardware::GceScsi,
        |cloud| &cloud.machine,
        &[("topology.gke.io/zone", "us-central1-a")],
        127,
    );
}

#[test]
fn kubelet_is_told_to_stage_measure_grow_and_watch_volumes() {
    isolated(async {
        let node = Node::aws().await;
        use rpc::Type::*;
        assert_eq!(
            capabilities(&node).await,
            [StageUnstageVolume, GetVolumeStats, ExpandVolume, VolumeCondition]
        );
    });
}

#[test]
fn shares_register_at_once_without_limit_or_topology_and_the_taint_still_goes() {
    isolated(async {
        let mut node =
            Node::without_plugin(Hardware::AzureScsi).await.serving("azure-files", "file.csi.azure.com");
        let taint = json!({"key": "file.csi.azure.com/agent-not-ready", "effect": "NoSchedule"});
        node.api.patch(Kind::Node, NODE, json!({"spec": {"taints": [taint]}})).unwrap();
        node.restart(&["--limit-wait", "1h"]).await;
        let info = register(&node).await;
        assert_eq!((info.max_volumes_per_node, info.accessible_topology), (0, None));
        use rpc::Type::*;
        assert_eq!(
            capabilities(&node).await,
            [StageUnstageVolume, GetVolumeStats, VolumeMountGroup, VolumeCondition]
        );

        let drivers = json!([{"name": node.cloud.driver, "nodeID": NODE}]);
        node.api
            .create(Kind::CsiNode, json!({"metadata": {"name": NODE}, "spec": {"drivers": drivers}}))
            .unwrap();
        let is_gone = async || node.api.get(Kind::Node, NODE).unwrap()["spec"]["taints"][0].is_null();
        eventually("the taint to go", is_gone).await;
    });
}

#[test]
fn vsphere_waits_to_be_told_its_place_unless_its_labels_have_one() {
    isolated(async {
        let node = Node::on_vsphere().await;
        let zone = |name| json!({"topology.csi.vmware.com/k8s-zone": name});
        let topology = async || json!(register(&node).await.accessible_topology.unwrap().segments);
        let plugin = node.spawn(&[]);
        eventually("a complaint", async || plugin.log().contains("hawser.dev/place.csi.vsphere")).await;
        assert!(!node.registration_socket().exists());
        node.api.patch(Kind::Node, NODE, json!({"metadata": {"labels": zone("labelled")}})).unwrap();
        assert_eq!(topology().await, zone("labelled"));
        node.place(zone("told"));
        assert_eq!(topology().await, zone("told"));
    });
}

#[test]
fn the_limit_is_the_flags_then_the_controllers_then_the_tables() {
    isolated(async {
        let mut node = Node::aws().await;
        publish_limit(&node, "i-0000000000000dead", 7);
        assert_eq!(node_info(&node).await.max_volumes_per_node, TABLE_LIMIT);
        publish_limit(&node, &node.cloud.machine, 7);
        assert_eq!(node_info(&node).await.max_volumes_per_node, 7);
        node.api.inject(Requests::all(), Fault::Fail(500));
        assert_eq!(node_info(&node).await.max_volumes_per_node, 7);
        node.api.clear_faults();
        node.restart(&["--volume-limit", "3"]).await;
        assert_eq!(node_info(&node).await.max_volumes_per_node, 3);
    });
}

#[test]
fn registration_waits_for_the_provider_id_and_the_controllers_figure() {
    isolated(async {
        let node = Node::without_plugin(Hardware::AwsNitro).await;
        node.api.delete(Kind::Node, NODE).unwrap();
        node.api.create(Kind::Node, json!({"metadata": {"name": NODE}})).unwrap();
        let plugin = node.spawn(&["--limit-wait", "1h"]);
        eventually("a complaint", async || plugin.log().contains("spec.providerID")).await;

        node.api.patch(Kind::Node, NODE, node.cloud.node_object.clone()).unwrap();
        let reads = node.api.inject(Requests::to(Verb::Get, Kind::Node), Fault::before(|_, _| {}));
        eventually("two more looks at the Node", async || reads.hits() >= 2).await;
        assert!(!node.registration_socket().exists());
        publish_limit(&node, &node.cloud.machine, 7);
        assert_eq!(register(&node).await.max_volumes_per_node, 7);
    });
}

#[test]
fn a_wrong_node_name_or_folder_ends_the_plugin_with_the_cause() {
    isolated(async {
        let node = Node::without_plugin(Hardware::AwsNitro).await;
        let ends_with = async |cause: &str| {
            let mut plugin = node.spawn(&[]);
            assert!(!plugin.wait(Duration::from_secs(60)).await.unwrap().success());
            assert!(plugin.log().contains(cause), "{cause:?} is not in the log");
        };
        node.api.delete(Kind::Node, NODE).unwrap();
        ends_with("cannot read Node worker").await;
        fs::remove_dir(node.kubelet.join("plugins_registry")).unwrap();
        ends_with("is not kubelet's folder").await;
    });
}

#[test]
fn it_is_ready_once_registered_and_registers_again_after_kubelet_restarts() {
    isolated(async {
        let mut node = Node::aws().await;
        assert_eq!([node.http_status("/healthz"), node.http_status("/readyz")], [200, 503]);
        let first = register(&node).await;
        assert_eq!(node.http_status("/readyz"), 200);
        assert_eq!(register(&node).await, first);

        for socket in [node.registration_socket(), node.socket()] {
            fs::remove_file(&socket).unwrap();
            eventually("a new socket", async || socket.exists()).await;
            assert_eq!(register(&node).await, first);
            assert_eq!(node.http_status("/readyz"), 200);
        }
        node.volume().bring_up("pod").await;
    });
}

#[test]
fn it_stands_by_until_the_vendors_plugin_has_stopped() {
    isolated(async {
        let node = Node::without_plugin(Hardware::AwsNitro).await;
        fs::create_dir_all(node.socket().parent().unwrap()).unwrap();
        let vendor = UnixListener::bind(node.socket()).unwrap();
        let inode = || node.socket().metadata().unwrap().ino();
        let before = inode();
        let mut leaving = node.spawn(&[]);
        let staying = node.spawn(&[]);
        eventually("both to stand by", async || {
            [&leaving, &staying].iter().all(|it| it.log().contains("standing by"))
        })
        .await;
        assert!(leaving.terminate(Duration::from_secs(60)).await.unwrap().success());
        assert_eq!((inode(), node.registration_socket().exists()), (before, false));

        // Its socket's file stays behind.
        drop(vendor);
        register(&node).await;
    });
}

#[test]
fn c28_the_taint_goes_only_once_the_limit_is_visible() {
    isolated(async {
        let mut node = Node::without_plugin(Hardware::AwsNitro).await;
        let taint = |key: &str| json!({"key": key, "effect": "NoSchedule"});
        let (ours, others, late) =
            (taint("ebs.csi.aws.com/agent-not-ready"), taint("dedicated"), taint("late"));
        node.api.patch(Kind::Node, NODE, json!({"spec": {"taints": [ours, others]}})).unwrap();
        node.restart(&[]).await;
        let taints = || node.api.get(Kind::Node, NODE).unwrap()["spec"]["taints"].take();
        let looks = node.api.inject(Requests::to(Verb::Get, Kind::CsiNode), Fault::before(|_, _| {}));
        let stays_through_a_look = async || {
            let before = looks.hits();
            eventually("two looks at the CSINode", async || looks.hits() >= before + 2).await;
            assert_eq!(taints(), json!([ours, others]));
        };
        let show = |allocatable: Value| {
            let driver =
                json!({"name": node.cloud.driver, "nodeID": node.cloud.machine, "allocatable": allocatable});
            let _ = node.api.delete(Kind::CsiNode, NODE);
            node.api
                .create(Kind::CsiNode, json!({"metadata": {"name": NODE}, "spec": {"drivers": [driver]}}))
                .unwrap();
        };

        let limit = register(&node).await.max_volumes_per_node;
        show(Value::Null);
        stays_through_a_look().await;

        let all = json!({"spec": {"taints": [ours, others, late]}});
        let race = Fault::before(move |api, _| drop(api.patch(Kind::Node, NODE, all.clone()).unwrap()));
        node.api.inject(Requests::to(Verb::Patch, Kind::Node).once(), race);
        show(json!({"count": limit}));
        eventually("the taint to go", async || taints()[0] != ours).await;
        assert_eq!(taints(), json!([others, late]));
    });
}
