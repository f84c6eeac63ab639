//! From a StorageClass and a claim to the share to ask for.

mod account;
pub(crate) mod marks;
mod mounting;
mod site;
mod sku;
mod snapshot;
#[cfg(test)]
mod tests;

use hawser_azure::shared::{Home, attribute, check_keys, choice, count, expand, overlaid, read};
use hawser_provider::{DiskSpec, Error, Origin, Properties, Size, Source, VolumeMode};
use serde_json::{Value, json};

pub(crate) use self::{
    account::AccountPlan,
    mounting::{Mounting, is_host},
    site::Site,
    sku::Sku,
    snapshot::SnapshotPlan,
};
use crate::{
    PUBLIC_SUFFIX,
    handle::{self, AccountPath, Handle, LONGEST_SHARE, SharePath, is_account, is_share},
    provider::DRIVER,
};

const KEYS: &str = "\
    accessTier accountAccessTier allowBlobPublicAccess allowCrossTenantReplication allowSharedKeyAccess createAccount \
    createFolderIfNotExist disableDeleteRetentionPolicy enableLargeFileShares enableMultichannel encryptInTransit \
    folderName fsGroupChangePolicy fsType getLatestAccountKey location matchTags mountPermissions \
    mountWithManagedIdentity mountWithOAuthToken mountWithWorkloadIdentityToken networkEndpointType protocol \
    provisionedBandwidth provisionedIOPS publicNetworkAccess requireInfraEncryption resourceGroup rootSquashType \
    secretName secretNamespace selectRandomMatchingAccount server shareAccessTier shareName shareNamePrefix skuName \
    storageAccount storageAccountType storageEndpointSuffix storeAccountKey subnetName subscriptionID tags \
    tagValueDelimiter useDataPlaneAPI useSecretCache vnetName vnetResourceGroup";

const PRIVATE_ENDPOINTS: &str = "Hawser makes no private endpoints; name a storageAccount that has one";
const REFUSED: [(&str, &str); 4] = [
    ("accountQuota", "an account is filled to Azure's own limit, or until it has the tag skip-matching"),
    ("diskName", "it names a disk image on a share (VHD mode)"),
    ("privateDNSZoneResourceGroup", PRIVATE_ENDPOINTS),
    ("vnetLinkName", PRIVATE_ENDPOINTS),
];
const SHARE_TIERS: [&str; 4] = ["TransactionOptimized", "Hot", "Cool", "Premium"];

#[derive(Clone, Debug)]
pub(crate) struct Blueprint {
    pub site: Site,
    pub account: AccountPlan,
    /// Whether an account that is missing is made.
    pub may_create: bool,
    /// The class chose the share's name, so other volumes may have it too.
    pub names_its_share: bool,
    pub is_nfs: bool,
    pub key: KeyPlan,
    pub warnings: Vec<String>,
    size: Size,
    /// All but the quota, which depends on the account's type.
    properties: Value,
    class: Properties,
}

/// What becomes of the account's key.
#[derive(Clone, Debug)]
pub(crate) struct KeyPlan {
    pub is_stored: bool,
    pub takes_latest: bool,
    pub namespace: String,
    pub secret: Option<String>,
}

impl Blueprint {
    pub(crate) fn new(spec: &DiskSpec, home: &Home) -> Result<Self, Error> {
        check_request(spec)?;
        let class = overlaid(&spec.parameters, &spec.mutable_parameters);
        mounting::refuse(&class, &REFUSED)?;
        let Mounting { is_nfs, secret_name, .. } = Mounting::read(&class)?;
        check_keys(&class, &Vec::from_iter(KEYS.split(' ')))?;

        let what = "3 to 24 lower-case letters and digits";
        let named = read(&class, "storageAccount", what, |name| is_account(name).then_some(name))?;
        let may_create = flag(&class, "createAccount")? == Some(true) || named.is_none();
        let account = AccountPlan::new(&class, home, &spec.cluster_id, (is_nfs, may_create))?;
        let subscription = attribute(&class, "subscriptionID").unwrap_or(&home.subscription);
        let is_home = subscription.eq_ignore_ascii_case(&home.subscription);
        let group = attribute(&class, "resourceGroup").or(is_home.then_some(&home.group));
        let group = group.ok_or_else(|| Error::invalid("subscriptionID needs resourceGroup"))?;
        let mut path = AccountPath::new(subscription, group, named.unwrap_or_default())
            .map_err(|error| Error::invalid(format!("subscriptionID or resourceGroup: {error}")))?;
        if named.is_none() {
            path.name = account.stem(&path.subscription, &path.group);
        }

        let namespace = read(&class, "secretNamespace", "a namespace", |name| is_host(name).then_some(name))?;
        let key = KeyPlan {
            is_stored: flag(&class, "storeAccountKey")? != Some(false) && !is_nfs,
            takes_latest: flag(&class, "getLatestAccountKey")? == Some(true),
            namespace: namespace.unwrap_or(&spec.claim.namespace).into(),
            secret: secret_name.map(str::to_owned),
        };
        if key.is_stored && flag(&class, "allowSharedKeyAccess")? == Some(false) {
            return Err(Error::invalid(
                "allowSharedKeyAccess is false, but an SMB share is mounted with that key",
            ));
        }
        let share = SharePath::new(path, &share_name(spec, &class, is_nfs)?)?;
        let blueprint = Self {
            site: Site { share, is_series: named.is_none() },
            warnings: warnings(&class, named.is_some(), may_create)?,
            names_its_share: attribute(&class, "shareName").is_some(),
            properties: share_properties(spec, &class, is_nfs)?,
            size: spec.size,
            account,
            may_create,
            is_nfs,
            key,
            class,
        };
        blueprint.account.sku.map(|sku| blueprint.share(sku)).transpose()?;
        Ok(blueprint)
    }

    /// The share to ask for in an account of this type.
    pub(crate) fn share(&self, sku: Sku<'_>) -> Result<Value, Error> {
        let mut properties = self.properties.clone();
        let has = |property| properties.get(property).is_some();
        let refuse =
            |what: &str| Err(Error::invalid(format!("{what}, and the account's skuName is {:.40}", sku.0)));
        if self.is_nfs && !sku.is_premium() {
            return refuse("protocol nfs needs a Premium account");
        }
        if (has("provisionedIops") || has("provisionedBandwidthMibps")) && !sku.is_v2() {
            return refuse("provisionedIOPS and provisionedBandwidth need a V2 account");
        }
        properties["shareQuota"] = sku.quota(self.size)?.into();
        Ok(json!({"properties": properties}))
    }

    /// The volume as the vendor's controller writes it.
    pub(crate) fn source(self, spec: &DiskSpec, home: &Home, path: SharePath) -> Source {
        let AccountPath { subscription, group, name: account } = path.account;
        let spelled = attribute(&self.class, "resourceGroup").unwrap_or(&home.group);
        let handle = Handle {
            group: if spelled.to_lowercase() == group { spelled.into() } else { group },
            account,
            share: path.name,
            vhd: String::new(),
            volume: if self.names_its_share { spec.name.to_string() } else { String::new() },
            namespace: self.key.namespace.clone(),
            subscription: if subscription.eq_ignore_ascii_case(&home.subscription) {
                String::new()
            } else {
                subscription
            },
        };
        let folder =
            attribute(&self.class, "folderName").map(|name| expand(name, spec.name.as_str(), &spec.claim));
        // The node plugin has no azure.json to learn the cloud from.
        let lacks_suffix =
            home.storage_suffix != PUBLIC_SUFFIX && attribute(&self.class, "storageEndpointSuffix").is_none();
        let mut attributes = self.class;
        for (key, value) in [
            ("secretnamespace", Some(self.key.namespace)),
            ("protocol", self.is_nfs.then(|| "nfs".into())),
            ("foldername", folder),
            ("storageendpointsuffix", lacks_suffix.then(|| home.storage_suffix.into())),
            (handle::CLAIM_NAME, Some(spec.claim.name.clone())),
            (handle::CLAIM_NAMESPACE, Some(spec.claim.namespace.clone())),
            (handle::VOLUME_NAME, Some(spec.name.to_string())),
        ] {
            let spelling = attributes.keys().find(|other| other.eq_ignore_ascii_case(key)).cloned();
            attributes.extend(value.map(|value| (spelling.unwrap_or_else(|| key.into()), value)));
        }
        Source { handle: handle.to_string(), attributes, read_only: false }
    }
}

fn check_request(spec: &DiskSpec) -> Result<(), Error> {
    let refused = match &spec.origin {
        Some(Origin::Disk { .. }) => "a clone of a share",
        Some(Origin::Snapshot { .. }) => "a restore of a share's snapshot",
        None if spec.mode == VolumeMode::Block => {
            return Err(Error::invalid("a share cannot have volumeMode Block"));
        }
        None => return Ok(()),
    };
    Err(Error::invalid(format!("{refused} is not supported, since Azure cannot copy a share by itself"))
        .advise("Make an empty volume, and copy the files into it with azcopy."))
}

fn share_name(spec: &DiskSpec, class: &Properties, is_nfs: bool) -> Result<String, Error> {
    let volume = spec.name.as_str();
    let (key, name) = match (attribute(class, "shareName"), attribute(class, "shareNamePrefix")) {
        (Some(template), _) => ("shareName", expand(template, volume, &spec.claim)),
        (None, Some(prefix)) => ("shareNamePrefix", format!("{}-{volume}", prefix.trim_end_matches('-'))),
        (None, None) => return Ok(if is_nfs { volume.replacen("pvc", "pvcn", 1) } else { volume.into() }),
    };
    // A name that was cut short could be another claim's.
    is_share(&name).then(|| name.clone()).ok_or_else(|| {
        Error::invalid(format!(
            "{key} gives {name:?}, but a share's name is 3 to {LONGEST_SHARE} lower-case letters and digits, with \
             single hyphens between them"
        ))
    })
}

fn share_properties(spec: &DiskSpec, class: &Properties, is_nfs: bool) -> Result<Value, Error> {
    let squash = choice(class, "rootSquashType", &["NoRootSquash", "RootSquash", "AllSquash"])?;
    let tiers = [choice(class, "shareAccessTier", &SHARE_TIERS)?, choice(class, "accessTier", &SHARE_TIERS)?];
    if matches!(tiers, [Some(one), Some(other)] if one != other) {
        return Err(Error::invalid("shareAccessTier and accessTier disagree; keep one"));
    }
    let mut properties = json!({
        "enabledProtocols": is_nfs.then_some("NFS"),
        "rootSquash": squash,
        "accessTier": tiers[0].or(tiers[1]),
        "provisionedIops": count(class, "provisionedIOPS")?,
        "provisionedBandwidthMibps": count(class, "provisionedBandwidth")?,
        "metadata": {
            marks::CREATED_BY: DRIVER.name,
            marks::CLUSTER: spec.cluster_id,
            marks::VOLUME: spec.name,
            marks::CLAIM: format!("{}/{}", spec.claim.namespace, spec.claim.name),
        },
    });
    if let Value::Object(properties) = &mut properties {
        properties.retain(|_, value| !value.is_null());
    }
    Ok(properties)
}

fn warnings(class: &Properties, names_account: bool, may_create: bool) -> Result<Vec<String>, Error> {
    let has = |key| attribute(class, key).is_some();
    let is_on = |key| flag(class, key).map(|flag| flag == Some(true));
    let doubts = [
        (
            is_on("selectRandomMatchingAccount")?,
            "selectRandomMatchingAccount has no effect: accounts fill in order",
        ),
        (
            is_on("createAccount")? && !names_account,
            "createAccount has no effect without storageAccount: an account is made when none has room",
        ),
        (has("tags") && !may_create, "tags go only on an account that Hawser makes"),
        (
            has("shareName") && !names_account,
            "shareName without storageAccount is looked for only in the accounts that Hawser made for this class",
        ),
        (
            has("secretName") && !names_account,
            "secretName without storageAccount: that Secret holds one account's key, and later shares may be in another",
        ),
    ];
    let warnings = doubts.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned());
    Ok(warnings.chain(data_plane_warning(class)?).collect())
}

fn data_plane_warning(class: &Properties) -> Result<Option<String>, Error> {
    let is_on = |value: &str| if value.eq_ignore_ascii_case("oauth") { Some(true) } else { boolean(value) };
    let is_on = read(class, "useDataPlaneAPI", "true, false or oauth", is_on)? == Some(true);
    Ok(is_on.then(|| "useDataPlaneAPI has no effect: every request goes to Resource Manager".into()))
}

fn flag(properties: &Properties, key: &str) -> Result<Option<bool>, Error> {
    read(properties, key, "true or false", boolean)
}

/// With the short forms that the vendor takes.
fn boolean(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Some(true),
        "false" | "f" | "0" => Some(false),
        _ => None,
    }
}
