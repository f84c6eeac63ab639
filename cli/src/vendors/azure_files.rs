use hawser_upgrade::{Setting, Vendor};

use super::azure::{CONFIG_FILE, CONFIG_SECRET, IDENTITY_VARIABLES, WORKLOAD_IDENTITY};

pub(crate) const VENDOR: Vendor = Vendor {
    provider: "azure-files",
    containers: &["azurefile"],
    images: &["azurefile-csi"],
    usual_driver: "file.csi.azure.com",
    settings: &[
        CONFIG_FILE,
        CONFIG_SECRET,
        WORKLOAD_IDENTITY,
        Setting::Lacking("enable-vhd", "Hawser serves no disk images on a share"),
    ],
    needless_flags: &[
        "allow-empty-cloud-config",
        "custom-user-agent",
        "max-procs",
        "sas-token-expiration-minutes",
        "skip-matching-tag-cache-expire-in-minutes",
        "wait-for-azcopy-timeout-minutes",
    ],
    shared_variables: IDENTITY_VARIABLES,
    identifies_by_service_account: true,
    configured_under: Some("azure"),
};

#[cfg(test)]
mod tests {
    use hawser_upgrade::{Values, VendorController, Workload};
    use serde_json::json;

    use super::{super::carried_over, VENDOR};

    #[test]
    fn the_configuration_goes_under_azure_and_the_workload_identity_stays() {
        let driver = json!({
            "name": "azurefile",
            "args": ["--cloud-config-secret-name=mine", "--cloud-config-secret-namespace=storage", "--custom-user-agent="],
            "env": [{"name": "AZURE_CREDENTIAL_FILE", "value": "/config/a.json"}, {"name": "AZCOPY_BUFFER_GB", "value": "1"}],
            "volumeMounts": [{"name": "config", "mountPath": "/config"}],
        });
        let volumes = json!([{"name": "config", "secret": {"secretName": "cloud"}}]);
        let pod = json!({"containers": [{"name": "csi-resizer"}, driver], "volumes": volumes});
        let (kept, values, lost) = carried_over(&VENDOR, pod.clone());
        assert_eq!(kept, [""; 0]);
        assert_eq!(
            values["providers"],
            json!({"azure": {"configSecret": {"name": "cloud", "key": "a.json"}}})
        );
        assert!(matches!(&lost[..], [text] if text.contains("storage/mine")), "{lost:?}");

        let template = json!({"metadata": {"labels": {"app": "csi", "azure.workload.identity/use": "true"}}, "spec": pod});
        let workload =
            Workload::from_manifest(json!({"metadata": {}, "spec": {"template": template}})).unwrap();
        let controller =
            VendorController::recognise(&workload, &VENDOR, VENDOR.usual_driver).unwrap().unwrap();
        let values = json!(Values::of(&VENDOR, &controller).0);
        assert_eq!(values["controller"]["podLabels"], json!({"azure.workload.identity/use": "true"}));
    }
}
