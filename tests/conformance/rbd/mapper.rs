//! The node's side, with a folder in place of the kernel.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use hawser_mock_cloud::{
    ceph::{Ceph, Image},
    faults::{Effect, Fault},
};
use hawser_provider::{Departure, Error, Mapper, Mapping, NodeFacts, NodeRules, Properties};
use hawser_rbd::{Invocation, Options, Output, RbdNode, Runner};
use serde_json::{Value, json};

use super::{
    bench::{Bench, CALL, Direct, secrets},
    spec_of,
};
use crate::world::clouds::rbd::{disk_spec, properties, visit};

const CLIENT: &str = "192.0.2.1:0/11";

/// It maps the simulator's first image.
struct Kernel {
    ceph: Ceph,
    sysfs: PathBuf,
}

#[async_trait]
impl Runner for Kernel {
    async fn run(&self, invocation: Invocation<'_>) -> io::Result<Output> {
        let args = invocation.args;
        match args[0].as_str() {
            "map" => {
                let options = args.iter().find_map(|arg| arg.strip_prefix("--options=")).unwrap();
                plug(&self.sysfs, 0, &self.ceph.images()[0], options);
            }
            "unmap" => {
                assert!(!args.concat().contains("force"));
                let number = args.last().unwrap().strip_prefix("/dev/rbd").unwrap();
                fs::remove_dir_all(self.sysfs.join("bus/rbd/devices").join(number))?;
            }
            _ => return Direct(self.ceph.clone()).run(invocation).await,
        }
        Ok(Output { code: Some(0), ..Output::default() })
    }
}

fn plug(sysfs: &Path, number: u32, image: &Image, options: &str) {
    let folder = sysfs.join(format!("bus/rbd/devices/{number}"));
    fs::create_dir_all(&folder).unwrap();
    for (name, value) in [
        ("pool", &*image.place.pool),
        ("pool_id", "1"),
        ("pool_ns", ""),
        ("name", &image.name),
        ("image_id", &image.id),
        ("current_snap", "-"),
        ("client_addr", CLIENT),
        ("config_info", &format!("192.0.2.9:6789 name=simulated,{options} rbd {} -", image.name)),
    ] {
        fs::write(folder.join(name), format!("{value}\n")).unwrap();
    }
}

struct Host {
    bench: Bench,
    node: RbdNode,
    handle: String,
    sysfs: PathBuf,
    staging: PathBuf,
}

impl Host {
    async fn new() -> Self {
        let bench = Bench::new();
        let handle =
            bench.create(&disk_spec("pvc-1", &[("volumeNamePrefix", "db-")])).await.unwrap().to_string();
        let [sysfs, staging] = ["sys", "staging"].map(|name| bench.files.0.path().join(name));
        fs::create_dir(&staging).unwrap();
        let runner = Arc::new(Kernel { ceph: bench.ceph.clone(), sysfs: sysfs.clone() });
        let options =
            Options { runner, domain_labels: vec!["example.com/zone".into()], ..bench.files.options() };
        Self { node: RbdNode::new(options).unwrap().with_sysfs(sysfs.clone()), bench, handle, sysfs, staging }
    }

    async fn map(&self, attributes: &[(&str, &str)]) -> Result<String, Error> {
        let (handle, staging, attributes, secrets) =
            (&self.handle, &self.staging, &properties(attributes), &secrets());
        self.node
            .map(Mapping {
                handle,
                attributes,
                secrets,
                staging,
                node: "a",
                read_only: false,
                is_shared: false,
            })
            .await
    }

    async fn mapped(&self) -> Result<Option<String>, Error> {
        self.node.mapped(&self.handle, &self.staging).await
    }

    fn stash(&self) -> PathBuf {
        self.staging.join("image-meta.json")
    }
}

#[tokio::test]
async fn c33_a_mapping_has_a_client_of_its_own_which_the_gate_can_fence() {
    let host = Host::new().await;
    let image = host.bench.ceph.images().remove(0);
    // Another cluster's image of the same name.
    plug(&host.sysfs, 5, &Image { id: "other".into(), ..image.clone() }, "");
    let attributes =
        [("pool", "renamed"), ("mapOptions", "krbd:ms_mode=secure;nbd:x"), ("unmapOptions", "force")];
    for _ in 0..2 {
        assert_eq!(host.map(&attributes).await.unwrap(), "rbd0");
    }
    let config = fs::read_to_string(host.sysfs.join("bus/rbd/devices/0/config_info")).unwrap();
    assert!(config.contains(",ms_mode=secure,noudev,noshare "), "{config}");
    let stash = json!({
        "Version": 3, "pool": "rbd", "radosNamespace": "", "image": image.name, "unmapOptions": "force",
        "accessType": false, "encrypted": false, "hawser.dev/image-id": image.id,
    });
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(host.stash()).unwrap()).unwrap(), stash);
    assert_eq!(host.node.mount_point(&host.handle, &host.staging), host.staging.join(&host.handle));

    let (gate, disk) =
        (host.bench.account.gatekeeper().unwrap(), hawser_provider::DiskId::new(&*host.handle));
    assert_eq!(gate.dismiss(CALL, &disk, &visit("a"), Departure::Unclean).await.unwrap(), [CLIENT]);
    for _ in 0..2 {
        host.node.unmap(&host.handle, &host.staging).await.unwrap();
    }
    fs::remove_dir(&host.staging).unwrap();
    assert_eq!(host.mapped().await, Ok(None));
    assert!(host.sysfs.join("bus/rbd/devices/5").exists());
}

#[tokio::test]
async fn what_ceph_csi_has_mapped_is_recognized_or_refused_by_name() {
    let host = Host::new().await;
    let image = host.bench.ceph.images().remove(0);
    plug(&host.sysfs, 3, &image, "");
    let stash = |name: &str, is_nbd: bool, encrypted: bool| {
        let stash = json!({"Version": 3, "pool": "rbd", "image": name, "accessType": is_nbd, "encrypted": encrypted, "device": ""});
        fs::write(host.stash(), stash.to_string()).unwrap();
    };
    for (name, is_nbd, encrypted, words) in [
        (&*image.name, true, false, "rbd-nbd"),
        (&image.name, false, true, "encrypted"),
        ("x", false, false, "is not that of"),
    ] {
        stash(name, is_nbd, encrypted);
        assert!(host.mapped().await.unwrap_err().cause.contains(words), "{words}");
    }
    stash(&image.name, false, false);
    assert_eq!(host.mapped().await, Ok(Some("rbd3".into())));
    assert_eq!(host.map(&[]).await.unwrap(), "rbd3");
    assert_eq!(host.bench.ceph.images()[0].metadata[".rbd.hawser.dev/client/a"], format!("{CLIENT} shared"));
    plug(&host.sysfs, 4, &image, "");
    assert!(host.mapped().await.unwrap_err().cause.starts_with("both rbd"));
}

#[tokio::test]
async fn no_device_is_given_out_beside_a_watcher_or_without_a_record() {
    let host = Host::new().await;
    let (ceph, spec) = (&host.bench.ceph, spec_of(&host.bench.ceph, &host.handle));
    assert!(host.map(&[("mounter", "rbd-nbd")]).await.unwrap_err().cause.contains("rbd-nbd"));
    ceph.edit_image(&spec, |image| image.watchers.push("192.0.2.2:0/22".into())).unwrap();
    assert!(host.map(&[]).await.unwrap_err().cause.ends_with("open at 192.0.2.2:0/22"));
    assert_eq!(host.mapped().await, Ok(None));

    ceph.edit_image(&spec, |image| image.watchers.clear()).unwrap();
    ceph.inject(Fault::on("rbd image-meta set", Effect::Deny)).unwrap();
    assert!(host.map(&[]).await.unwrap_err().cause.contains("image-meta set"));
    assert!(host.node.mount_point("../x", &host.staging).ends_with("staging/invalid-handle"));
}

#[tokio::test]
async fn c33_a_machine_that_had_the_same_name_is_fenced_before_the_image_is_mapped() {
    const FORMER: &str = "192.0.2.7:0/77";
    let host = Host::new().await;
    let spec = spec_of(&host.bench.ceph, &host.handle);
    host.bench.administer(&format!("rbd image-meta set {spec} .rbd.hawser.dev/client/a {FORMER}"));
    for _ in 0..2 {
        host.map(&[]).await.unwrap();
    }
    assert_eq!(Vec::from_iter(host.bench.ceph.blocklist().into_keys()), [FORMER]);
}

#[tokio::test]
async fn a_mapping_that_ended_after_its_stash_went_is_not_guessed_at_and_is_used_again() {
    let host = Host::new().await;
    let image = host.bench.ceph.images().remove(0);
    plug(&host.sysfs, 1, &Image { name: "other".into(), ..image.clone() }, "");
    plug(&host.sysfs, 2, &image, "");
    assert_eq!(host.mapped().await, Ok(None));
    assert_eq!(host.map(&[]).await.unwrap(), "rbd2");
}

#[tokio::test]
async fn a_node_registers_its_name_and_its_domains() {
    let host = Host::new().await;
    let enrol = |labels: &Properties| host.node.enrol(NodeFacts { name: "a", provider_id: None, labels });
    let enrolment = enrol(&properties(&[("example.com/zone", "b")])).unwrap();
    assert_eq!(
        (&*enrolment.node_id, enrolment.topology),
        ("a", properties(&[("topology.rbd.csi.ceph.com/zone", "b")]))
    );
    assert_eq!(enrol(&Properties::new()).unwrap_err().cause, "the Node has no label example.com/zone");
}
