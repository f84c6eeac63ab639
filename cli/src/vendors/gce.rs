use hawser_upgrade::{
    Form::{Pairs, Text},
    Setting::{File, Flag, Lacking},
    Vendor,
};

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "gce",
    containers: &["gce-pd-driver"],
    images: &["gcp-compute-persistent-disk-csi-driver"],
    usual_driver: "pd.csi.storage.gke.io",
    settings: &[
        // First, since it wins over the same label in the next.
        Flag("cluster-ownership-id", "extraLabels.cluster-id-gke-io", Text),
        Flag("extra-labels", "extraLabels", Pairs),
        File { flag: "cloud-config", variable: "", usual: "", source: "configSecret", host_path: "" },
        File {
            flag: "",
            variable: "GOOGLE_APPLICATION_CREDENTIALS",
            usual: "",
            source: "credentialsSecret",
            host_path: "",
        },
        Lacking("compute-endpoint", "Add --gce-compute-endpoint with the same URL to controller.extraArgs"),
        Lacking("extra-tags", "Put those tags in the parameter resource-tags of each class"),
        Lacking("fallback-requisite-zones", "Hawser uses only the zones that the nodes and the class allow"),
        Lacking("multi-zone-volume-handle-enable", "Hawser attaches multi-zone volumes, but makes none"),
        Lacking("enable-multitenancy", "Hawser makes disks in one project only"),
        Lacking("enable-pd-conversion", "Hawser converts no disk to suit a machine"),
        Lacking("gce-disk-status", "Hawser does not keep the label volume-publish-status-gke-io"),
        Lacking(
            "enable-disk-cleanup",
            "Hawser deletes no leaked disk of the vendor's; hawser audit lists them",
        ),
    ],
    needless_flags: &[
        // These let a class ask for something, and each class is checked by itself.
        "allow-hdha-provisioning",
        "disk-topology",
        "dynamic-volumes",
        "enable-data-cache",
        "enable-storage-pools",
        "multi-zone-volume-handle-disk-types",
        "supports-dynamic-iops-provisioning",
        "supports-dynamic-throughput-provisioning",
        // Its own process, and how it polls.
        "attach-disk-backoff-cap",
        "attach-disk-backoff-duration",
        "attach-disk-backoff-factor",
        "attach-disk-backoff-jitter",
        "attach-disk-backoff-steps",
        "backoff-initial-duration-ms",
        "backoff-max-duration-ms",
        "fail-close-on-auth-error",
        "grpc-log-char-cap",
        "instances-list-filters",
        "maxprocs",
        "metrics-path",
        "node-name",
        "run-controller-service",
        "run-node-service",
        "use-instance-api-to-list-volumes-published-nodes",
        "use-instance-api-to-poll-attachment-disk-types",
        "wait-op-backoff-cap",
        "wait-op-backoff-duration",
        "wait-op-backoff-factor",
        "wait-op-backoff-jitter",
        "wait-op-backoff-steps",
    ],
    shared_variables: &["GCE_METADATA_HOST"],
    identifies_by_service_account: true,
    configured_under: None,
};

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_usual_controller_carries_over_whole_and_its_taint_controller_stays() {
        let socket = json!({"name": "socket-dir", "mountPath": "/csi"});
        let key = json!({"name": "key", "mountPath": "/etc/cloud-sa"});
        let env = json!([{"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/etc/cloud-sa/cloud-sa.json"}]);
        let args = [
            "--endpoint=unix:/csi/csi.sock",
            "--supports-dynamic-iops-provisioning=hyperdisk-balanced",
            "--enable-data-cache",
            "--run-node-service=false",
            "--enable-multitenancy=false",
            "--extra-labels=team=db",
            "--cluster-ownership-id=blue",
        ];
        let image = "mirror/gcp-compute-persistent-disk-csi-driver";
        let containers = json!([
            {"name": "csi-attacher", "volumeMounts": [socket]},
            {"name": "gce-pd-driver", "image": image, "args": args, "env": env, "volumeMounts": [socket, key]},
            {"name": "taint-controller", "image": image, "env": env, "volumeMounts": [key]},
        ]);
        let volumes = json!([{"name": "socket-dir", "emptyDir": {}}, {"name": "key", "secret": {"secretName": "cloud-sa"}}]);
        let (kept, values, lost) =
            super::super::carried_over(&super::VENDOR, json!({"containers": containers, "volumes": volumes}));
        assert_eq!((kept, lost), (vec!["taint-controller".to_owned()], vec![]));
        let expected = json!({
            "credentialsSecret": {"name": "cloud-sa", "key": "cloud-sa.json"},
            "extraLabels": {"team": "db", "cluster-id-gke-io": "blue"},
        });
        assert_eq!(values["providers"]["gce"], expected);
    }
}
