//! `azureFile` volumes and `kubernetes.io/azure-file` classes.

use hawser_azure::shared::attribute;
use hawser_provider::{Error, InTree, Properties, Source, ZONE_LABEL};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    handle::{Handle, is_account},
    key,
};

pub(crate) struct AzureFileSource;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Field {
    secret_name: String,
    secret_namespace: Option<String>,
    share_name: String,
    read_only: Option<bool>,
}

impl InTree for AzureFileSource {
    fn plugin(&self) -> &'static str {
        "kubernetes.io/azure-file"
    }

    fn field(&self) -> &'static str {
        "azureFile"
    }

    fn zone_key(&self) -> &'static str {
        ZONE_LABEL
    }

    /// The resource group is left out, and the account is looked up by its name, which is unique in Azure.
    fn read(&self, field: &Value, _zones: &[&str]) -> Result<Source, Error> {
        let Field { secret_name, secret_namespace, share_name, read_only } = Field::deserialize(field)
            .map_err(|error| Error::invalid(format!("azureFile is malformed: {error}")))?;
        // Without an account it can be neither grown nor deleted, but it is still a sound volume.
        let account = key::account_of_usual_secret(&secret_name).unwrap_or(&secret_name);
        let account = if is_account(account) { account } else { "" };
        Ok(Source {
            handle: format!("#{account}#{share_name}##{}", secret_namespace.unwrap_or_default()),
            attributes: [("sharename".into(), share_name)].into(),
            read_only: read_only.unwrap_or_default(),
        })
    }

    fn write(&self, source: &Source, _fs_type: Option<&str>) -> Value {
        let Handle { account, share, namespace, .. } = Handle::parse(&source.handle);
        let secret = attribute(&source.attributes, "secretName");
        json!({
            "secretName": secret.map_or_else(|| key::usual_secret(&account), str::to_owned),
            "secretNamespace": namespace,
            "shareName": share,
            "readOnly": source.read_only,
        })
    }

    fn annotations(&self, source: &Source) -> Properties {
        [("kubernetes.io/azure-file-resource-group".into(), Handle::parse(&source.handle).group)].into()
    }

    fn region_of(&self, _zone: &str) -> Option<String> {
        None
    }
}
