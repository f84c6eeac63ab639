//! File shares, as far as they go on a kernel without SMB or NFS. `tests/guest` mounts real ones.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::AsRawFd;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hawser_mock_apiserver::{Fault, Kind, Requests, Verb};
use hawser_node::wire::csi::NodePublishVolumeRequest;
use hawser_node::wire::csi::volume_capability::access_mode::Mode;
use rustix::mount::{MountFlags, mount};
use serde_json::json;

use crate::support::*;

const KEY: &str = "ZHVtbXkga2V5IG9mIGEgdGVzdA==";

async fn node() -> Node {
    let mut node =
        Node::without_plugin(Hardware::AzureScsi).await.serving("azure-files", "file.csi.azure.com");
    node.restart(&["--log-level", "debug"]).await;
    node
}

fn share(node: &Node, name: &str) -> Volume {
    let volume = Volume::new(node, name, format!("group#account#{name}###team"));
    volume.mode(Mode::MultiNodeMultiWriter).attribute("server", "127.0.0.1")
}

fn store_key(node: &Node, namespace: &str) {
    let data = json!({
        "azurestorageaccountname": STANDARD.encode("account"),
        "azurestorageaccountkey": STANDARD.encode(KEY),
    });
    let metadata = json!({"name": "azure-storage-account-account-secret", "namespace": namespace});
    node.api.create(Kind::Namespace, json!({"metadata": {"name": namespace}})).unwrap();
    node.api.create(Kind::Secret, json!({"metadata": metadata, "data": data})).unwrap();
}

/// The mount table then shows what it would for SMB.
fn stage_by_hand(volume: &Volume, source: &str) {
    run(format!("mkdir -p {0}; mount -t tmpfs {source} {0}", volume.staging().display()));
}

#[test]
fn a_mount_that_fails_says_why_and_leaves_neither_a_folder_nor_the_key() {
    isolated(async {
        let mut node = node().await;
        // It hangs up on everyone.
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = format!("port={}", server.local_addr().unwrap().port());
        std::thread::spawn(move || server.incoming().for_each(drop));
        let volume = share(&node, "data").options(&[&port]);
        let fails = async |volume: &Volume, words: &[&str]| {
            let outcome = volume.stage().await;
            assert!(!format!("{outcome:?}").contains(KEY));
            refused(outcome, words);
            assert!(!volume.staging().exists());
        };

        fails(&volume, &["Secret team/azure-storage-account-account-secret", "not found"]).await;
        refused(volume.publish("pod").await, &["no working mount", "Secret"]);
        assert!(!volume.target("pod").exists());
        let own =
            volume.clone().secret("azurestorageaccountname", "account").secret("azurestorageaccountkey", KEY);
        fails(&own, &["cannot mount //127.0.0.1/data as cifs", &port]).await;
        store_key(&node, "team");
        fails(&volume, &["cannot mount //127.0.0.1/data as cifs"]).await;

        refused(volume.clone().options(&[&port, "ip=127.0.0.2"]).stage().await, &["\"ip\""]);
        refused(volume.block().stage().await, &["volumeMode: Block"]);
        let log = node.plugin().log();
        assert!(!log.contains(KEY) && !log.contains(&STANDARD.encode(KEY)));
    });
}

#[test]
fn a_pod_cannot_name_another_namespaces_secret() {
    isolated(async {
        let node = node().await;
        store_key(&node, "victim");
        let reads = node.api.inject(Requests::to(Verb::Get, Kind::Secret), Fault::Fail(403));

        let inline = share(&node, "data").attribute("secretNamespace", "victim");
        let inline = inline.attribute("csi.storage.k8s.io/ephemeral", "true");
        let request =
            NodePublishVolumeRequest { staging_target_path: String::new(), ..inline.publish_request("pod") };
        refused(inline.client().node_publish_volume(request).await, &["inline (ephemeral)"]);

        // Kubernetes puts the share name of a pod's `azureFile` in the handle unchecked, before the namespace.
        let name = "data#volume#victim";
        let translated = Volume::new(&node, "inline", format!("#account#{name}#volume#team"));
        let translated = translated.attribute("sharename", name).attribute("server", "127.0.0.1");
        refused(translated.stage().await, &[name]);
        refused(translated.publish("pod").await, &[name]);
        assert_eq!(reads.hits(), 0);
    });
}

#[test]
fn c46_a_pod_gets_only_a_mount_of_its_own_share() {
    isolated(async {
        let node = node().await;
        let volume = share(&node, "data");
        stage_by_hand(&volume, "//127.0.0.1/other");
        refused(volume.publish("pod").await, &["//127.0.0.1/other", "not this volume"]);
        volume.unstage().await.unwrap();

        stage_by_hand(&volume, "//127.0.0.1/data");
        fs::write(volume.bring_up("writer").await.join("data"), "shared").unwrap();
        volume.publish("writer").await.unwrap();
        mount_at(&volume.target("writer"));
        let reader = volume.publish_read_only("reader").await.unwrap();
        assert!(read(reader.join("data")) == "shared" && fs::write(reader.join("data"), "").is_err());
        assert!(volume.stats("reader").await.unwrap().usage[0].used > 0);
        volume.unpublish("reader").await.unwrap();
        volume.take_down("writer").await;
        node.assert_nothing_is_mounted();
    });
}

#[test]
fn a_hung_share_holds_up_neither_its_unstage_nor_another_volume() {
    isolated(async {
        let node = node().await;
        let (hung, sound) = (share(&node, "hung"), share(&node, "sound"));
        // Nothing ever reads this end, so every call on the mount waits.
        let server = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0,allow_other", server.as_raw_fd());
        let options = std::ffi::CString::new(options).unwrap();
        let (staging, target) = (hung.staging(), hung.target("pod"));
        run(format!("mkdir -p {} {}", staging.display(), target.display()));
        mount("//127.0.0.1/hung", &staging, "fuse", MountFlags::empty(), &*options).unwrap();
        rustix::mount::mount_bind(&staging, &target).unwrap();
        stage_by_hand(&sound, "//127.0.0.1/sound");

        let (stats, _) = tokio::join!(hung.stats("pod"), sound.bring_up("pod"));
        let condition = stats.unwrap().volume_condition.unwrap();
        assert!(condition.abnormal && condition.message.contains("does not answer"));
        refused(hung.publish("next").await, &["//127.0.0.1/hung does not answer"]);
        hung.take_down("pod").await;
        sound.take_down("pod").await;
        node.assert_nothing_is_mounted();
    });
}
