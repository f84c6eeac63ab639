//! What a class asks of a storage account. One list both makes an account and judges one that exists.

use hawser_azure::shared::{
    CLUSTER_ID, CREATED_BY, Home, attribute, choice, is_group, is_name, is_subscription, listed, merged,
    read, region,
};
use hawser_provider::{Error, Properties};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    flag,
    sku::{self, Sku},
};

const RULES: &str = "/properties/networkAcls/virtualNetworkRules";
const FIREWALL: &str = "/properties/networkAcls/defaultAction";
const NETWORK_KEYS: [&str; 4] = ["networkEndpointType", "vnetResourceGroup", "vnetName", "subnetName"];

/// One property of an account, or of its file service.
#[derive(Clone, Debug)]
struct Want {
    /// The parameter that sets it.
    key: &'static str,
    pointer: &'static str,
    value: Value,
    /// What Azure means by leaving it out.
    unset: Value,
    /// If not, it is a default, which binds only the accounts that Hawser chooses.
    is_explicit: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Wants(Vec<Want>);

impl Wants {
    fn add<T: Into<Value>>(
        &mut self,
        key: &'static str,
        pointer: &'static str,
        value: Option<T>,
        unset: impl Into<Value>,
    ) {
        let unset = unset.into();
        self.0.extend(value.map(|value| Want {
            key,
            pointer,
            value: value.into(),
            unset,
            is_explicit: true,
        }));
    }

    /// Applies unless the class has set that property.
    fn default_to(&mut self, key: &'static str, pointer: &'static str, value: impl Into<Value>) {
        if self.0.iter().all(|want| want.pointer != pointer) {
            self.0.push(Want { key, pointer, value: value.into(), unset: Value::Null, is_explicit: false });
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn body(&self) -> Value {
        let mut body = json!({});
        for Want { pointer, value, .. } in &self.0 {
            *pointer.split('/').skip(1).fold(&mut body, |object, field| &mut object[field]) = value.clone();
        }
        body
    }

    /// How `resource` differs, if it does.
    pub(crate) fn mismatch(&self, resource: &Value, with_defaults: bool) -> Option<String> {
        self.0.iter().filter(|want| want.is_explicit || with_defaults).find_map(|want| {
            let found = resource.pointer(want.pointer).unwrap_or(&want.unset);
            let property = want.pointer.trim_start_matches("/properties").trim_start_matches('/');
            let differs = !satisfies(found, &want.value);
            differs.then(|| {
                format!(
                    "{property} is {:.200}, where {} asks for {}",
                    found.to_string(),
                    want.key,
                    want.value
                )
            })
        })
    }
}

/// Case does not count, nor what else `found` has.
fn satisfies(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::String(found), Value::String(wanted)) => found.eq_ignore_ascii_case(wanted),
        (Value::Array(found), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| found.iter().any(|found| satisfies(found, wanted)))
        }
        (_, Value::Object(wanted)) => wanted.iter().all(|(field, wanted)| satisfies(&found[field], wanted)),
        _ => found == wanted,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct AccountPlan {
    /// `None` if the account that the class names decides.
    pub sku: Option<Sku<'static>>,
    pub account: Wants,
    pub file_service: Wants,
    tags: Properties,
}

impl AccountPlan {
    /// `may_create` says whether Hawser could have to make the account.
    pub(super) fn new(
        class: &Properties,
        home: &Home,
        cluster_id: &str,
        (is_nfs, may_create): (bool, bool),
    ) -> Result<Self, Error> {
        let (mut account, mut file_service) = (Wants::default(), Wants::default());
        let named_sku = |key| {
            let known = |name: &str| sku::NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(name));
            read(class, key, &format!("one of {}", sku::NAMES.join(", ")), known)
        };
        let chosen = named_sku("skuName")?.or(named_sku("storageAccountType")?);
        let sku = Sku(chosen.unwrap_or(if is_nfs { "Premium_LRS" } else { "Standard_LRS" }));
        account.add("skuName", "/sku/name", chosen, Value::Null);
        account.default_to("skuName", "/sku/name", sku.0);
        account.default_to("skuName", "/kind", sku.kind());
        account.add(
            "location",
            "/location",
            read(class, "location", "a region's name", region)?,
            Value::Null,
        );
        account.default_to("location", "/location", home.location.as_str());

        for (key, pointer, unset) in [
            ("allowBlobPublicAccess", "/properties/allowBlobPublicAccess", false),
            ("allowSharedKeyAccess", "/properties/allowSharedKeyAccess", true),
            ("allowCrossTenantReplication", "/properties/allowCrossTenantReplication", false),
            ("requireInfraEncryption", "/properties/encryption/requireInfrastructureEncryption", false),
        ] {
            account.add(key, pointer, flag(class, key)?, unset);
        }
        let large = flag(class, "enableLargeFileShares")?.filter(|on| *on && sku.kind() != "FileStorage");
        account.add(
            "enableLargeFileShares",
            "/properties/largeFileSharesState",
            large.map(|_| "Enabled"),
            "Disabled",
        );
        let tier = choice(class, "accountAccessTier", &["Hot", "Cool", "Cold", "Premium"])?;
        account.add("accountAccessTier", "/properties/accessTier", tier, "Premium");
        let public = choice(class, "publicNetworkAccess", &["Enabled", "Disabled", "SecuredByPerimeter"])?;
        account.add("publicNetworkAccess", "/properties/publicNetworkAccess", public, "Enabled");
        account.default_to("protocol", "/properties/supportsHttpsTrafficOnly", !is_nfs);

        let endpoints = "serviceEndpoint: private endpoints are not supported";
        let is_service = |kind: &str| kind.eq_ignore_ascii_case("serviceEndpoint").then_some(());
        let is_fenced = read(class, "networkEndpointType", endpoints, is_service)?.is_some();
        let names_network = NETWORK_KEYS.iter().any(|key| attribute(class, key).is_some());
        if names_network && !is_fenced && !is_nfs {
            return Err(Error::invalid(
                "vnetResourceGroup, vnetName and subnetName need protocol nfs or networkEndpointType serviceEndpoint",
            ));
        }
        if names_network || is_nfs && may_create {
            account.add("subnetName", RULES, Some(subnet_rules(class, home)?), json!([]));
            account.add("subnetName", FIREWALL, Some("Deny"), "Allow");
        }

        let soft_delete = flag(class, "disableDeleteRetentionPolicy")?.map(|disable| !disable);
        let key = "disableDeleteRetentionPolicy";
        file_service.add(key, "/properties/shareDeleteRetentionPolicy/enabled", soft_delete, false);
        if soft_delete == Some(true) {
            file_service.default_to(key, "/properties/shareDeleteRetentionPolicy/days", 7);
        }
        let multichannel = flag(class, "enableMultichannel")?;
        if multichannel == Some(true) && (is_nfs || !sku.is_premium() && (may_create || chosen.is_some())) {
            return Err(Error::invalid("enableMultichannel needs SMB and a Premium skuName"));
        }
        let multichannel = multichannel.filter(|on| *on || sku.is_premium() && !is_nfs);
        file_service.add(
            "enableMultichannel",
            "/properties/protocolSettings/smb/multichannel/enabled",
            multichannel,
            false,
        );

        let own =
            Properties::from([(CREATED_BY.into(), "azure".into()), (CLUSTER_ID.into(), cluster_id.into())]);
        let tags = merged(own, listed(class, &[CLUSTER_ID], str::to_owned)?)?;
        Ok(Self { sku: Some(sku).filter(|_| may_create || chosen.is_some()), account, file_service, tags })
    }

    pub(crate) fn body(&self) -> Value {
        let mut body = self.account.body();
        body["tags"] = json!(self.tags);
        let properties = &mut body["properties"];
        properties["minimumTlsVersion"] = "TLS1_2".into();
        if properties.get("allowBlobPublicAccess").is_none() {
            properties["allowBlobPublicAccess"] = false.into();
        }
        if let Some(encryption) = properties.get_mut("encryption") {
            encryption["keySource"] = "Microsoft.Storage".into();
            encryption["services"] = json!({"file": {"enabled": true}, "blob": {"enabled": true}});
        }
        body
    }

    /// How the names of such accounts in this group begin. The tags, and so the cluster's ID, are part of it.
    pub(super) fn stem(&self, subscription: &str, group: &str) -> String {
        let wants = self.account.0.iter().chain(&self.file_service.0);
        let mut lines = Vec::from_iter(wants.map(|want| format!("{}={}", want.pointer, want.value)));
        lines.extend(self.tags.iter().map(|(key, value)| format!("tag {key:?}={value:?}")));
        lines.sort();
        let digest = Sha256::digest(format!("{subscription}/{group}\n{}", lines.join("\n")));
        digest.iter().take(10).fold("f".to_owned(), |stem, byte| format!("{stem}{byte:02x}"))
    }
}

fn subnet_rules(class: &Properties, home: &Home) -> Result<Value, Error> {
    let setting = |key: &str, usual: Option<&String>| {
        let found = attribute(class, key).or(usual.map(String::as_str)).map(str::to_lowercase);
        found.ok_or_else(|| {
            Error::invalid(format!("{key} is needed, in the class or in azure.json, to admit the nodes"))
        })
    };
    let subscription = home.network_subscription.as_ref().unwrap_or(&home.subscription).to_lowercase();
    let group = setting("vnetResourceGroup", home.network_group.as_ref().or(Some(&home.group)))?;
    let (network, subnets) =
        (setting("vnetName", home.network.as_ref())?, setting("subnetName", home.subnet.as_ref())?);
    let mut subnets = Vec::from_iter(subnets.split(',').map(str::trim));
    subnets.sort_unstable();
    subnets.dedup();
    if !is_subscription(&subscription)
        || !is_group(&group)
        || !is_name(&network)
        || !subnets.iter().all(|name| is_name(name))
    {
        return Err(Error::invalid("vnetResourceGroup, vnetName or subnetName is not a valid name"));
    }
    let network = format!(
        "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Network/virtualNetworks/{network}"
    );
    Ok(subnets
        .iter()
        .map(|subnet| json!({"id": format!("{network}/subnets/{subnet}"), "action": "Allow"}))
        .collect())
}
