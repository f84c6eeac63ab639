use hawser_upgrade::Vendor;

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "cinder",
    containers: &["cinder-csi-plugin"],
    images: &["cinder-csi-plugin"],
    usual_driver: "cinder.csi.openstack.org",
    settings: &[],
    needless_flags: &[],
    shared_variables: &[],
    identifies_by_service_account: false,
    configured_under: None,
};
