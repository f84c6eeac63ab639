use hawser_upgrade::{
    Form::{Switch, Text},
    Setting::{Certificates, File, Flag},
    Vendor,
};

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "cinder",
    containers: &["cinder-csi-plugin"],
    images: &["cinder-csi-plugin"],
    usual_driver: "cinder.csi.openstack.org",
    settings: &[
        File { flag: "cloud-config", variable: "", usual: "", source: "configSecret", host_path: "" },
        Certificates("ca"),
        Flag("cluster", "cluster", Text),
        Flag("with-topology", "withTopology", Switch),
    ],
    needless_flags: &[
        // Hawser serves every cloud in the config, and always reads a claim's annotations.
        "cloud-name",
        "pvc-annotations",
        // For nodes.
        "additional-topology",
        "node-service-no-os-client",
        // Its own process and clients.
        "master",
        "min-resync-period",
        "provide-controller-service",
        "provide-node-service",
        "user-agent",
    ],
    shared_variables: &["OS_CLOUD", "OS_CLIENT_CONFIG_FILE"],
    identifies_by_service_account: false,
    configured_under: None,
};

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::carried_over, VENDOR};

    #[test]
    fn a_secret_and_the_certificates_carry_over_but_a_config_on_the_node_does_not() {
        let carried = |config: Value| {
            let mount = |name, path| json!({"name": name, "mountPath": path});
            let driver = json!({
                "name": "cinder-csi-plugin",
                "args": ["/bin/cinder-csi-plugin", "-v=2", "--cloud-config=$(FILE)", "--cluster=$(NAME)", "--pvc-annotations"],
                "env": [{"name": "FILE", "value": "/etc/config/cloud.conf"}, {"name": "NAME", "value": "prod"}],
                "volumeMounts": [mount("socket", "/csi"), mount("ca", "/etc/cacert"), mount("config", "/etc/config")],
            });
            let containers = json!([{"name": "csi-attacher"}, {"name": "liveness-probe"}, driver]);
            let ca = json!({"name": "ca", "hostPath": {"path": "/etc/cacert"}});
            let volumes = json!([{"name": "socket", "emptyDir": {}}, ca, config]);
            carried_over(&VENDOR, json!({"containers": containers, "volumes": volumes}))
        };
        let (kept, values, lost) = carried(json!({"name": "config", "secret": {"secretName": "cloud"}}));
        assert_eq!((kept, lost), (vec![], vec![]));
        let expected = json!({
            "configSecret": {"name": "cloud", "key": "cloud.conf"},
            "ca": {"volume": {"hostPath": {"path": "/etc/cacert"}}, "mountPath": "/etc/cacert"},
            "cluster": "prod",
        });
        assert_eq!(values["providers"]["cinder"], expected);

        let (.., lost) = carried(json!({"name": "config", "hostPath": {"path": "/etc/config"}}));
        assert!(matches!(&lost[..], [text] if text.contains("/etc/config/cloud.conf")), "{lost:?}");
    }
}
