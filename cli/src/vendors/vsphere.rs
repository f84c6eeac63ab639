use hawser_upgrade::{
    Setting::{Certificates, File, Lacking, Namespace, UnreadVariables},
    Vendor,
};

/// With these, the vendor overrides its config file.
const OVERRIDES: &[&str] = &[
    "GLOBAL_MAX_SNAPSHOTS_PER_BLOCK_VOLUME",
    "GRANULAR_MAX_SNAPSHOTS_PER_BLOCK_VOLUME_VSAN",
    "GRANULAR_MAX_SNAPSHOTS_PER_BLOCK_VOLUME_VVOL",
    "VSPHERE_DATACENTER",
    "VSPHERE_INSECURE",
    "VSPHERE_LABEL_REGION",
    "VSPHERE_LABEL_ZONE",
    "VSPHERE_PASSWORD",
    "VSPHERE_PORT",
    "VSPHERE_USER",
    "VSPHERE_VCENTER",
];

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "vsphere",
    containers: &["vsphere-csi-controller"],
    // The vendor's own is called only `driver`.
    images: &["vsphere-csi-driver"],
    usual_driver: "csi.vsphere.vmware.com",
    settings: &[
        File {
            flag: "",
            variable: "VSPHERE_CSI_CONFIG",
            usual: "/etc/cloud/csi-vsphere.conf",
            source: "configSecret",
            host_path: "",
        },
        Certificates("ca"),
        Namespace("namespace"),
        UnreadVariables(OVERRIDES, "Hawser reads only the config file, so put that setting there"),
        Lacking(
            "supervisor-fss-name",
            "Hawser serves no Supervisor or guest cluster, so keep this controller",
        ),
    ],
    needless_flags: &[
        "enable-profile-server",
        "fss-name",
        "fss-namespace",
        "supervisor-fss-namespace",
        "use-gocsi",
    ],
    shared_variables: &[],
    identifies_by_service_account: false,
    configured_under: None,
};

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::carried_over, VENDOR};

    #[test]
    fn the_syncer_is_kept_and_the_config_carries_over() {
        let carried = |env: Value| {
            let socket = json!({"name": "socket", "mountPath": "/csi"});
            let config = json!({"name": "config", "mountPath": "/etc/cloud"});
            let args =
                ["--fss-name=switches", "--fss-namespace=$(CSI_NAMESPACE)", "--enable-profile-server=false"];
            let containers = json!([
                {"name": "csi-attacher", "volumeMounts": [socket]},
                {"name": "vsphere-csi-controller", "args": args, "env": env, "volumeMounts": [config, socket]},
                {"name": "liveness-probe", "volumeMounts": [socket]},
                {"name": "vsphere-syncer", "image": "csi-vsphere/syncer", "args": args, "volumeMounts": [config]},
                {"name": "csi-provisioner", "volumeMounts": [socket]},
            ]);
            let volumes = json!([{"name": "socket", "emptyDir": {}}, {"name": "config", "secret": {"secretName": "vc"}}]);
            carried_over(&VENDOR, json!({"containers": containers, "volumes": volumes}))
        };
        let (kept, values, lost) =
            carried(json!([{"name": "VSPHERE_CSI_CONFIG", "value": "/etc/cloud/a.conf"}]));
        assert_eq!((kept, lost), (vec!["vsphere-syncer".to_owned()], vec![]));
        let expected = json!({"configSecret": {"name": "vc", "key": "a.conf"}, "namespace": "vendor"});
        assert_eq!(values["providers"]["vsphere"], expected);

        let (.., lost) = carried(json!([{"name": "VSPHERE_PASSWORD", "value": "hunter2"}]));
        assert!(
            matches!(&lost[..], [text] if text.contains("_PASSWORD") && !text.contains("hunter2")),
            "{lost:?}"
        );
    }
}
