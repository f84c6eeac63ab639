//! A volume's life, a step at a time.

use hawser_controller::Reason;
use hawser_mock_apiserver::Kind;

use crate::{
    adapter::{Adapter, Step},
    world::{Attachment, Claim, Node, Reach, SELECTED_NODE, Volume, World, life_cycle::live},
};

const NAME: &str = "data";

pub(super) async fn each_step_takes_one_change_and_leaves_an_event<C: Adapter>() {
    let (world, node) = World::<C>::running().await;
    let mut seen = None;
    live(&world, NAME, &node, async |volume| seen = Some(volume.clone())).await;

    let volume = seen.unwrap();
    world
        .event(NAME, Reason::ProvisioningSucceeded, &["10Gi", if C::HAS_ZONES { C::ZONES[0] } else { "" }])
        .await;
    if C::REACH == Reach::Mounted {
        world.event(NAME, Reason::VolumeResizeSuccessful, &["20Gi"]).await;
    } else {
        world.event(NAME, Reason::VolumeAttached, &["node a"]).await;
        world.event(NAME, Reason::FileSystemResizeRequired, &["20Gi"]).await;
        world.event(NAME, Reason::VolumeDetached, &["node a"]).await;
    }
    world.event(&volume.name, Reason::VolumeDeleted, &[]).await;
    assert_eq!(world.warnings(), [""; 0]);
    let accepted = world.changes().into_iter().filter(|call| call.succeeded());
    assert_eq!(Vec::from_iter(accepted.map(|call| call.action)), C::changes_in_a_life());
    world.rest().await;
}

pub(super) struct Life<C: Adapter> {
    pub(super) world: World<C>,
    node: Node,
    claim: Option<Claim>,
    volume: Option<Volume>,
    attachment: Option<Attachment>,
}

impl<C: Adapter> Life<C> {
    /// With every earlier step done.
    pub(super) async fn before(step: Step) -> Self {
        let (world, node) = World::running().await;
        if C::REACH == Reach::Attached {
            world.until("the node's limit", || world.volume_limit(&node).is_some()).await;
        }
        let mut life = Self { world, node, claim: None, volume: None, attachment: None };
        for earlier in C::STEPS.iter().copied().take_while(|earlier| *earlier != step) {
            life.ask(earlier);
            life.done(earlier).await;
        }
        life
    }

    /// The disk's handle, or the name that it is about to get.
    pub(super) fn disk(&self) -> String {
        self.volume
            .as_ref()
            .map_or_else(|| format!("pvc-{}", self.claim().uid), |volume| volume.handle.clone())
    }

    pub(super) fn ask(&mut self, step: Step) {
        let world = &self.world;
        match step {
            Step::Create => self.claim = Some(world.claim_on(NAME, &self.node)),
            Step::Attach => self.attachment = Some(world.ask_attach(self.volume(), &self.node)),
            Step::Resize => world.request(self.volume(), "20Gi"),
            Step::Detach => world.ask_detach(self.attachment()),
            Step::Delete => world.delete_claim(self.claim()),
        }
    }

    /// Waits for the cluster to show the step done, and holds that against the cloud.
    pub(super) async fn done(&mut self, step: Step) {
        let world = &self.world;
        match step {
            Step::Create => {
                self.volume = Some(world.bound(self.claim()).await);
                assert_eq!(world.cloud.provisioned(), [world.disk(self.volume())]);
            }
            Step::Attach => {
                world.attached(self.attachment()).await;
                assert_eq!(world.disk(self.volume()).machines(), [&self.node.machine]);
            }
            Step::Resize => {
                world.grown(self.volume()).await;
                assert_eq!(world.disk(self.volume()).gib, 20);
            }
            Step::Detach => {
                world.gone(Kind::Attachment, &self.attachment().name).await;
                assert_eq!(world.disk(self.volume()).holders, []);
            }
            Step::Delete => {
                world.gone(Kind::Volume, &self.volume().name).await;
                assert_eq!(world.cloud.provisioned(), []);
            }
        }
    }

    /// Waits for the warning that the step has failed. Nothing may be reported or let go meanwhile.
    pub(super) async fn hindered(&self, step: Step, words: &[&str]) {
        let world = &self.world;
        let (about, reason) = match step {
            Step::Create => (NAME, Reason::ProvisioningFailed),
            Step::Attach => (NAME, Reason::VolumeAttachFailed),
            Step::Resize => (NAME, Reason::VolumeResizeFailed),
            Step::Detach => (NAME, Reason::VolumeDetachFailed),
            Step::Delete => (self.volume().name.as_str(), Reason::VolumeFailedDelete),
        };
        world.event(about, reason, words).await;
        let volumes = world.api.list(Kind::Volume);
        let is_pending = match step {
            Step::Create => volumes.is_empty(),
            Step::Attach => !world.is_attached(self.attachment()),
            Step::Resize => volumes[0]["spec"]["capacity"]["storage"] == "10Gi",
            Step::Detach => world.is_attached(self.attachment()),
            Step::Delete => !volumes.is_empty(),
        };
        assert!(is_pending, "{step:?} was reported done");
    }

    /// No pod was failed or sent back to the scheduler, no work is left and nothing has leaked.
    pub(super) async fn end(self) {
        assert!(!self.world.has_failed_a_pod());
        for write in self.world.writes() {
            let selected = write.request.body["metadata"]["annotations"].get(SELECTED_NODE);
            assert!(selected.is_none_or(|node| !node.is_null()), "the claim was handed back: {write}");
        }
        self.world.rest().await;
    }

    fn claim(&self) -> &Claim {
        self.claim.as_ref().unwrap()
    }

    fn volume(&self) -> &Volume {
        self.volume.as_ref().unwrap()
    }

    fn attachment(&self) -> &Attachment {
        self.attachment.as_ref().unwrap()
    }
}
