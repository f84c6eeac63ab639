//! What a vendor's controller leaves behind.

use hawser_mock_apiserver::Kind;
use serde_json::json;

use crate::{
    adapter::{Adapter, Step},
    world::{STANDARD, World},
};

/// Its provisioner died between the create and the volume, having chosen a zone that Hawser would not.
pub(super) async fn a_vendors_half_made_disk_is_adopted_from_any_zone<C: Adapter>() {
    let world = World::<C>::new().await;
    let _nodes = [0, 1].map(|zone| world.node(&format!("in-{zone}"), zone));
    let lease = json!({"namespace": "kube-system", "name": C::DRIVER.replace('.', "-")});
    let spec = json!({"holderIdentity": "1700000000000-1-provisioner", "leaseDurationSeconds": 2});
    world.api.create(Kind::Lease, json!({"metadata": lease, "spec": spec})).unwrap();
    // Whichever zone Hawser picks for a claim, most of these are in the other.
    let claims = [0, 1, 0, 1, 1, 0].into_iter().enumerate().map(|(number, zone)| {
        let claim = world.claim(&format!("data-{number}"), STANDARD);
        (world.cloud.add_vendors_disk(&format!("pvc-{}", claim.uid), zone), claim)
    });
    let claims = Vec::from_iter(claims);
    // As an attempt that the cloud refused leaves it, from before the vendor's turn.
    for (_, claim) in &claims[..2] {
        world.annotate(
            claim,
            "hawser.dev/intent",
            &json!({"v": 1, "claim": claim.uid, "attempt": 2}).to_string(),
        );
    }

    world.start();
    for (handle, claim) in &claims {
        let volume = world.bound(claim).await;
        assert_eq!(Some(world.disk(&volume)), world.cloud.disk(handle));
    }
    assert_eq!(
        world.cloud.provisioned().len(),
        claims.len(),
        "{:?}",
        world.calls_to(C::action(Step::Create))
    );
    world.rest().await;
}
