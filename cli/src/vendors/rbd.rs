//! ceph-csi, from its own manifests and chart, from Rook and from its operator.

use hawser_upgrade::{Form, Setting, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "rbd",
    containers: &["csi-rbdplugin"],
    images: &["cephcsi"],
    usual_driver: "rbd.csi.ceph.com",
    settings: &[
        Setting::Flag("drivername", "driverName", Form::Text),
        Setting::Flag("instanceid", "instanceId", Form::Text),
        Setting::Flag("clustername", "clusterName", Form::Text),
        Setting::Flag("domainlabels", "domainLabels", Form::List),
        file("/etc/ceph-csi-config/config.json", "configMap"),
        file("/etc/ceph/ceph.conf", "cephConfigMap"),
    ],
    needless_flags: &[
        "type",
        "controllerserver",
        "drivernamespace",
        "pidlimit",
        // The CSI-Addons sidecar, where there is one, gets a warning of its own.
        "csi-addons-endpoint",
        // Hawser always writes the metadata, fences, and flattens at its own limits.
        "setmetadata",
        "enable-fencing",
        "rbdhardmaxclonedepth",
        "rbdsoftmaxclonedepth",
        "maxsnapshotsonimage",
        "minsnapshotsonimage",
        "skipforceflatten",
        "enableprofiling",
        "enablegrpcmetrics",
        "metricsport",
        "metricspath",
        "logslowopinterval",
        "log_file",
    ],
    shared_variables: &[],
    identifies_by_service_account: false,
    configured_under: None,
};

/// ceph-csi has no flag for where its files are.
const fn file(usual: &'static str, source: &'static str) -> Setting {
    Setting::File { flag: "", variable: "", usual, source, host_path: "" }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::carried_over, VENDOR};

    #[test]
    fn rooks_files_carry_over_and_the_journals_repair_keeps_running() {
        let mount = |name, path| json!({"name": name, "mountPath": path});
        let (socket, keys) = (mount("socket", "/csi"), mount("keys", "/tmp/csi/keys"));
        let clusters = mount("clusters", "/etc/ceph-csi-config/");
        let conf = json!({"name": "conf", "mountPath": "/etc/ceph/ceph.conf", "subPath": "ceph.conf"});
        let args = "--type=rbd --controllerserver=true --drivername=rbd.csi.ceph.com --pidlimit=-1 --instanceid=two \
                    --clustername=blue --setmetadata=true --csi-addons-endpoint=unix:///csi/a --rbdsoftmaxclonedepth=4";
        let (image, args) = ("quay.io/cephcsi/cephcsi:v3", Vec::from_iter(args.split(' ')));
        let list =
            json!({"name": "rook-ceph-csi-config", "items": [{"key": "clusters", "path": "config.json"}]});
        let mapping = json!({"name": "mapping", "items": [{"key": "ids", "path": "cluster-mapping.json"}]});
        let pod = json!({
            "containers": [
                {"name": "csi-provisioner", "volumeMounts": [socket]},
                {"name": "csi-omap-generator", "image": image, "volumeMounts": [clusters, keys]},
                {"name": "csi-addons", "volumeMounts": [socket]},
                {"name": "csi-rbdplugin", "image": image, "args": args, "volumeMounts": [socket, clusters, keys, conf]},
                {"name": "liveness-prometheus", "image": image, "volumeMounts": [socket]},
            ],
            "volumes": [
                {"name": "socket", "emptyDir": {}},
                {"name": "keys", "emptyDir": {}},
                {"name": "clusters", "projected": {"sources": [{"configMap": mapping}, {"configMap": list}]}},
                {"name": "conf", "configMap": {"name": "override"}},
            ],
        });
        let (kept, values, lost) = carried_over(&VENDOR, pod);
        assert_eq!((kept, lost), (vec!["csi-omap-generator".to_owned()], vec![]));
        let expected = json!({
            "driverName": "rbd.csi.ceph.com",
            "instanceId": "two",
            "clusterName": "blue",
            "configMap": {"name": "rook-ceph-csi-config", "key": "clusters"},
            "cephConfigMap": {"name": "override", "key": "ceph.conf"},
        });
        assert_eq!(values["providers"]["rbd"], expected);
    }
}
