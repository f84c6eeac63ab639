//! Labels as each cloud's tags.

use hawser_controller::{
    Reason::{VolumeTagFailed, VolumeTagged},
    check_copied_labels,
    inspect::Target,
};
use hawser_mock_cloud::faults::{Effect, Fault};
use serde_json::json;

use crate::{adapter::Tags, world::World};

const LABELS: [&str; 2] = ["team", "example.com/cost-centre"];

pub(super) async fn chosen_labels_follow_the_claim_and_other_tags_stay<C: Tags>() {
    let (mut world, node) = World::<C>::running().await;
    let (old, _) = world.mounted("old", &node).await;
    let before = world.cloud.tags_of(&old.handle);
    world.label(&old.claim, json!({LABELS[0]: "blue", LABELS[1]: "42", "other": "x"}));
    world.shut_down().await;
    world.setup.settings.copied_labels = LABELS.map(String::from).into();
    world.start();

    let provider = (world.setup.providers)().remove(0);
    let [team, centre] = LABELS.map(|label| provider.tag_rules().unwrap().tag_key(label).unwrap());
    let with = |tags: &[(&String, &str)]| {
        before
            .clone()
            .into_iter()
            .chain(tags.iter().map(|(key, value)| (key.to_string(), value.to_string())))
            .collect()
    };
    world.event("old", VolumeTagged, &["blue", "42"]).await;
    assert_eq!(world.cloud.tags_of(&old.handle), with(&[(&team, "blue"), (&centre, "42")]));

    world.label(&old.claim, json!({LABELS[0]: "green", LABELS[1]: null}));
    world.event("old", VolumeTagged, &["green"]).await;
    assert_eq!(world.cloud.tags_of(&old.handle), with(&[(&team, "green")]));

    let denial = world.cloud.add_fault(Fault::on_every_action(Effect::Deny));
    world.label(&old.claim, json!({LABELS[0]: "grey"}));
    world.event("old", VolumeTagFailed, &[]).await;
    let target = Target::Volume(old.name.clone());
    let notes = world.inspector(C::outline()).await.why(&target).await.unwrap().notes;
    assert!(
        notes.iter().any(|note| note.contains("yet to confirm the tags of pvc/default/old")),
        "{notes:?}"
    );
    denial.remove();

    let claim = world.claim_on("new", &node);
    world.label(&claim, json!({LABELS[0]: "red"}));
    let new = world.bound(&claim).await;
    world.event("new", VolumeTagged, &["red"]).await;
    assert_eq!(world.cloud.tags_of(&new.handle)[&team], "red");
    assert_eq!(world.disk(&old).holders.len(), usize::from(C::STEPS.contains(&crate::adapter::Step::Attach)));
    world.rest().await;
}

pub(super) async fn no_label_can_stand_for_a_mark_of_ownership<C: Tags>() {
    let (world, node) = World::<C>::running().await;
    let marks = world.cloud.tags_of(&world.volume_on("data", &node).await.handle);
    let provider = (world.setup.providers)().remove(0);
    assert!(!marks.is_empty());
    for label in marks.keys().flat_map(|key| {
        [key.clone(), key.to_uppercase(), key.replace(['-', '_'], "."), key.replace(['-', '_'], "/")]
    }) {
        let key = provider.tag_rules().unwrap().tag_key(&label).ok();
        assert!(key.is_none_or(|key| !marks.contains_key(&key)), "label {label} would overwrite a mark");
    }
    assert!(check_copied_labels(&*provider, &Vec::from_iter(marks.into_keys())).is_err());
    assert_eq!(check_copied_labels(&*provider, &LABELS.map(String::from)), Ok(()));
}
