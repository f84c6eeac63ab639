use hawser_upgrade::Vendor;

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "vsphere",
    containers: &["vsphere-csi-controller"],
    images: &[],
    usual_driver: "csi.vsphere.vmware.com",
    settings: &[],
    needless_flags: &[],
    shared_variables: &[],
    identifies_by_service_account: false,
    configured_under: None,
};
