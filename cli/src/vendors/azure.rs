use hawser_upgrade::{Setting, Vendor};

/// These four are the same for Azure Files.
pub(super) const CONFIG_FILE: Setting = Setting::File {
    flag: "",
    variable: "AZURE_CREDENTIAL_FILE",
    usual: "/etc/kubernetes/azure.json",
    source: "configSecret",
    host_path: "configHostPath",
};
pub(super) const CONFIG_SECRET: Setting = Setting::PreferredSecret {
    flags: ["cloud-config-secret-namespace", "cloud-config-secret-name"],
    usual: ["kube-system", "azure-cloud-provider"],
    source: "configSecret",
};
pub(super) const WORKLOAD_IDENTITY: Setting = Setting::PodLabel("azure.workload.identity/use");
pub(super) const IDENTITY_VARIABLES: &[&str] = &[
    "AZURE_AUTHORITY_HOST",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_TENANT_ID",
];

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "azure",
    containers: &["azuredisk"],
    images: &["azuredisk-csi"],
    usual_driver: "disk.csi.azure.com",
    settings: &[
        CONFIG_FILE,
        CONFIG_SECRET,
        WORKLOAD_IDENTITY,
        Setting::Lacking("vm-type", "Set vmType in azure.json, if any Node has no provider ID"),
        Setting::Lacking("enable-traffic-manager", "Hawser sends its requests straight to Resource Manager"),
        Setting::Lacking("force-detach-backoff", "Hawser never forces a detach"),
        Setting::Lacking(
            "enable-migration-monitor",
            "Hawser reports no progress of a conversion to Premium v2",
        ),
        Setting::Lacking(
            "convert-rw-caching-mode-for-intree-pv",
            "Hawser attaches with the volume's own cachingMode",
        ),
    ],
    needless_flags: &[
        "allow-empty-cloud-config",
        "attach-detach-initial-delay-ms",
        "check-disk-count-for-batching",
        "check-disk-lun-collision",
        "custom-user-agent",
        "detach-operation-min-timeout-seconds",
        "disable-avset-nodes",
        "enable-disk-capacity-check",
        "enable-list-snapshots",
        "enable-list-volumes",
        "enable-minimum-retry-after",
        "get-disk-timeout-seconds",
        "list-vmss-with-instance-view",
        "max-procs",
        "traffic-manager-port",
        "vmss-cache-ttl-seconds",
        "vmss-detach-timeout-seconds",
        "wait-for-detach",
        "wait-for-detach-disk-complete",
        "wait-for-snapshot-ready",
    ],
    shared_variables: IDENTITY_VARIABLES,
    identifies_by_service_account: true,
    configured_under: None,
};

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::carried_over, VENDOR};

    #[test]
    fn the_nodes_file_carries_over_and_the_secret_that_outranks_it_is_named() {
        let socket = json!({"name": "socket", "mountPath": "/csi"});
        let path = json!({"configMapKeyRef": {"name": "azure-cred-file", "key": "path", "optional": true}});
        let carried = |args: &[&str]| {
            let driver = json!({
                "name": "azuredisk",
                "args": args,
                "env": [{"name": "AZURE_CREDENTIAL_FILE", "valueFrom": path}, {"name": "AZURE_GO_SDK_LOG_LEVEL"}],
                "volumeMounts": [socket, {"name": "host", "mountPath": "/etc/kubernetes/"}],
            });
            let others =
                ["csi-attacher", "liveness-probe"].map(|it| json!({"name": it, "volumeMounts": [socket]}));
            let volumes = json!([{"name": "socket", "emptyDir": {}}, {"name": "host", "hostPath": {"path": "/etc/kubernetes/"}}]);
            carried_over(&VENDOR, json!({"containers": [others[0], others[1], driver], "volumes": volumes}))
        };
        let (kept, values, lost) =
            carried(&["--disable-avset-nodes=false", "--vm-type=", "--enable-traffic-manager=false"]);
        assert_eq!(kept, [""; 0]);
        assert_eq!(values["providers"], json!({"azure": {"configHostPath": "/etc/kubernetes/azure.json"}}));
        assert!(matches!(&lost[..], [text] if text.contains("kube-system/azure-cloud-provider")), "{lost:?}");

        let (.., lost) = carried(&["--cloud-config-secret-name=", "--vm-type=standard"]);
        assert!(matches!(&lost[..], [text] if text.contains("vmType")), "{lost:?}");
    }
}
