//! Each vendor's own controller, as `hawser upgrade` needs to know it.

#[cfg(feature = "aws")]
pub(crate) mod aws;
#[cfg(feature = "azure")]
pub(crate) mod azure;
#[cfg(feature = "azure-files")]
pub(crate) mod azure_files;
#[cfg(feature = "cinder")]
pub(crate) mod cinder;
#[cfg(feature = "gce")]
pub(crate) mod gce;
#[cfg(feature = "rbd")]
pub(crate) mod rbd;
#[cfg(feature = "vsphere")]
pub(crate) mod vsphere;

/// What the upgrade makes of a pod's spec: the containers that it keeps, the chart's values, and what is lost.
#[cfg(test)]
fn carried_over(
    vendor: &hawser_upgrade::Vendor,
    pod: serde_json::Value,
) -> (Vec<String>, serde_json::Value, Vec<String>) {
    use hawser_upgrade::{Values, VendorController, Workload};
    use serde_json::json;

    let manifest =
        json!({"metadata": {"namespace": "vendor", "name": "csi"}, "spec": {"template": {"spec": pod}}});
    let workload = Workload::from_manifest(manifest).unwrap();
    let controller = VendorController::recognise(&workload, vendor, vendor.usual_driver).unwrap().unwrap();
    let (values, lost) = Values::of(vendor, &controller);
    (controller.kept, json!(values), lost)
}
