use hawser_upgrade::{
    Form::{Pairs, Text},
    Setting::{Flag, Lacking, SecretVariable, Variable},
    Vendor,
};

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "aws",
    containers: &["ebs-plugin"],
    images: &["aws-ebs-csi-driver"],
    usual_driver: "ebs.csi.aws.com",
    settings: &[
        Flag("extra-tags", "extraTags", Pairs),
        Flag("extra-volume-tags", "extraTags", Pairs),
        Flag("k8s-tag-cluster-id", "k8sTagClusterId", Text),
        Variable("AWS_REGION", "region"),
        SecretVariable {
            name: "AWS_ACCESS_KEY_ID",
            secret: "credentialsSecret.name",
            key: "credentialsSecret.idKey",
        },
        SecretVariable {
            name: "AWS_SECRET_ACCESS_KEY",
            secret: "credentialsSecret.name",
            key: "credentialsSecret.secretKey",
        },
        Lacking(
            "warn-on-invalid-tag",
            "Hawser refuses a tag that is not valid, so correct any such tag first",
        ),
        Lacking("enable-node-local-volumes", "Hawser refuses node-local volumes (local-ebs://)"),
    ],
    needless_flags: &[
        "aws-sdk-debug-log",
        "batching",
        "deprecated-metrics",
        "metadata-sources",
        "metrics-cert-file",
        "metrics-key-file",
        "modify-volume-request-handler-timeout",
        "user-agent-extra",
    ],
    shared_variables: &["AWS_"],
    identifies_by_service_account: true,
    configured_under: None,
};

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_usual_controller_carries_over_whole() {
        let socket = json!([{"name": "socket-dir", "mountPath": "/csi"}]);
        let key = json!({"secretKeyRef": {"name": "aws-secret", "key": "key_id", "optional": true}});
        let key = json!({"name": "AWS_ACCESS_KEY_ID", "valueFrom": key});
        let args = [
            "controller",
            "--endpoint=unix:///csi/csi.sock",
            "--batching=true",
            "--logging-format=text",
            "--user-agent-extra=helm",
            "--extra-tags=team=db",
            "--k8s-tag-cluster-id=blue",
        ];
        let env = json!([key, {"name": "AWS_REGION", "value": "eu-west-1"}]);
        let containers = json!([
            {"name": "ebs-plugin", "args": args, "env": env, "volumeMounts": socket},
            {"name": "csi-provisioner", "volumeMounts": socket},
            {"name": "volumemodifier", "volumeMounts": socket},
            {"name": "liveness-probe", "volumeMounts": socket},
        ]);
        let pod = json!({"containers": containers, "volumes": [{"name": "socket-dir", "emptyDir": {}}]});
        let (kept, values, lost) = super::super::carried_over(&super::VENDOR, pod);
        assert!(kept.is_empty() && lost.is_empty(), "{kept:?} {lost:?}");
        let expected = json!({"extraTags": {"team": "db"}, "k8sTagClusterId": "blue", "region": "eu-west-1"});
        assert_eq!(values["providers"]["aws"], expected);
        assert_eq!(values["controller"]["extraEnv"], json!([key]));
    }
}
