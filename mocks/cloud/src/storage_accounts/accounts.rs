//! Storage accounts, their keys and their file service.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::model::{Account, Estate};
use crate::arm::Tags;
use crate::arm::checks::{check_tags, keep_settings};
use crate::arm::error::{Error, Result, ensure};
use crate::arm::paging::page_by_key;
use crate::arm::request::{Input, Reply};

const SETTINGS: &str = "accessTier allowBlobPublicAccess allowCrossTenantReplication allowSharedKeyAccess encryption \
    largeFileSharesState minimumTlsVersion networkAcls publicNetworkAccess supportsHttpsTrafficOnly";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    location: Option<String>,
    sku: Option<Value>,
    kind: Option<String>,
    #[serde(default)]
    tags: Tags,
    #[serde(default)]
    properties: Map<String, Value>,
}

/// The kind that an account of this type must have to hold shares.
pub(super) fn kind_of(sku: &str) -> Result<&'static str> {
    match sku.split_once('_') {
        Some(("Standard", "LRS" | "ZRS" | "GRS" | "GZRS" | "RAGRS" | "RAGZRS")) => Ok("StorageV2"),
        Some(("Premium" | "PremiumV2", "LRS" | "ZRS") | ("StandardV2", "LRS" | "ZRS" | "GRS" | "GZRS")) => {
            Ok("FileStorage")
        }
        _ => Err(Error::new(400, "InvalidAccountType", format!("The account type '{sku}' is invalid."))),
    }
}

/// Ready at once, in the configured region, with Azure's defaults.
pub(super) fn blank(estate: &mut Estate, group: &str, name: &str, sku: &str) -> Result<Account> {
    let is_legal = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    ensure!(
        is_legal && (3..=24).contains(&name.len()),
        Error::new(400, "AccountNameInvalid", format!("{name} is not a valid storage account name."))
    );
    let arm = &mut estate.arm;
    Ok(Account {
        name: name.into(),
        group: arm.ensure_group(Some(group)),
        location: arm.config.location.clone(),
        sku: sku.into(),
        kind: kind_of(sku)?.into(),
        tags: Tags::new(),
        properties: Map::from_iter([("supportsHttpsTrafficOnly".into(), true.into())]),
        file_service: Map::from_iter([(
            "shareDeleteRetentionPolicy".into(),
            json!({"enabled": true, "days": 7}),
        )]),
        keys: [(); 2].map(|()| STANDARD.encode(Vec::from_iter((0..64).map(|_| arm.rng.u8(..))))),
        ready_at: arm.now,
    })
}

pub(super) fn put(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let (group, name, wanted) =
        (input.text("resourceGroupName"), input.text("accountName"), input.json::<Wanted>()?);
    let sku =
        wanted.sku.as_ref().and_then(|sku| sku["name"].as_str()).ok_or_else(|| Error::missing("sku"))?;
    let mut account = blank(estate, group, name, sku)?;
    account.location = estate.arm.region(&wanted.location.ok_or_else(Error::no_location)?)?;
    ensure!(
        wanted.kind.as_ref() == Some(&account.kind),
        Error::new(
            400,
            "InvalidValuesForRequestParameters",
            "Values for request parameters are invalid: kind, sku."
        )
    );
    check_tags(&wanted.tags)?;
    account.tags = wanted.tags;
    keep_settings(
        &mut account.properties,
        &wanted.properties,
        SETTINGS,
        "StorageAccountPropertiesCreateParameters",
    )?;
    let rules = account.properties.get("networkAcls").and_then(|acls| acls["virtualNetworkRules"].as_array());
    for subnet in rules.into_iter().flatten().map(|rule| rule["id"].as_str().unwrap_or_default()) {
        ensure!(estate.subnets.contains(&subnet.to_lowercase()), {
            let message = format!(
                "The subnet {subnet} does not have ServiceEndpoints for Microsoft.Storage resources configured."
            );
            Error::new(400, "NetworkAclsValidationFailure", message)
        });
    }

    let now = estate.arm.now;
    let Some(old) = estate.accounts.get(name).cloned() else {
        account.ready_at = now + estate.arm.config.delays.create;
        estate.accounts.put(name, Some(now), account.clone());
        return Ok(in_progress(estate, input, &account));
    };
    let conflict =
        |code, what: &str| Error::new(409, code, format!("The storage account named {name} {what}."));
    ensure!(
        old.group == account.group,
        conflict("StorageAccountInAnotherResourceGroup", "is in another resource group")
    );
    ensure!(
        old.ready_at <= now,
        conflict("StorageAccountOperationInProgress", "has an operation in progress")
    );
    ensure!(
        (&old.sku, &old.location) == (&account.sku, &account.location),
        conflict("StorageAccountAlreadyExists", "already exists under the subscription")
    );
    let account = Account { tags: account.tags, properties: account.properties, ..old };
    estate.accounts.put(name, Some(now), account.clone());
    Ok(Reply::ok(render(estate, &account)))
}

/// Unlike Compute, it links to its operation in `Location`.
fn in_progress(estate: &Estate, input: &Input, Account { location, name, .. }: &Account) -> Reply {
    let (config, origin, version) = (&estate.arm.config, &input.origin, input.text("api-version"));
    let provider = format!("{origin}/subscriptions/{}/providers/Microsoft.Storage", config.subscription_id);
    let link =
        format!("{provider}/locations/{location}/asyncoperations/{name}?monitor=true&api-version={version}");
    Reply::new(202, Value::Null)
        .with("location", link)
        .with("retry-after", config.delays.retry_after.as_secs())
}

pub(super) fn operation(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let account =
        estate.accounts.get(input.text("accountName")).ok_or_else(|| Error::not_found(&input.path))?;
    let is_ready = account.ready_at <= estate.arm.now;
    Ok(if is_ready { Reply::ok(render(estate, account)) } else { in_progress(estate, input, account) })
}

pub(super) fn get(estate: &mut Estate, input: &Input) -> Result<Reply> {
    Ok(Reply::ok(render(estate, estate.account(input)?)))
}

pub(super) fn list(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let group = input.names.get("resourceGroupName");
    let accounts = estate.accounts.iter_at(input.seen, "");
    let accounts =
        accounts.filter(|account| group.is_none_or(|group| group.eq_ignore_ascii_case(&account.group)));
    page_by_key(&estate.arm, input, accounts.map(|account| (account.name.clone(), account)), |account| {
        render(estate, account)
    })
}

pub(super) fn keys(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let made = format!("{:.7}", estate.arm.config.start);
    let key =
        |(value, name)| json!({"keyName": name, "value": value, "permissions": "FULL", "creationTime": made});
    Ok(Reply::ok(
        json!({"keys": Value::from_iter(estate.parent(input)?.keys.into_iter().zip(["key1", "key2"]).map(key))}),
    ))
}

pub(super) fn get_service(estate: &mut Estate, input: &Input) -> Result<Reply> {
    Ok(Reply::ok(
        json!({"id": input.path, "name": "default", "properties": estate.parent(input)?.file_service}),
    ))
}

pub(super) fn put_service(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let (mut account, wanted) = (estate.parent(input)?, input.json::<Wanted>()?.properties);
    let known = "cors protocolSettings shareDeleteRetentionPolicy";
    keep_settings(&mut account.file_service, &wanted, known, "FileServiceProperties")?;
    let is_multichannel =
        wanted.get("protocolSettings").is_some_and(|all| all["smb"]["multichannel"].is_object());
    ensure!(
        account.is_premium() || !is_multichannel,
        Error::new(
            400,
            "FeatureNotSupportedForAccount",
            "SMB Multichannel is not supported for the account."
        )
    );
    estate.accounts.put(input.text("accountName"), Some(estate.arm.now), account);
    get_service(estate, input)
}

fn render(estate: &Estate, account: &Account) -> Value {
    let mut properties = json!(account.properties);
    properties["provisioningState"] =
        if account.ready_at <= estate.arm.now { "Succeeded" } else { "Creating" }.into();
    properties["primaryEndpoints"] =
        json!({"file": format!("https://{}.file.core.windows.net/", account.name)});
    json!({
        "id": estate.id_of(&account.group, &account.name),
        "name": account.name,
        "type": "Microsoft.Storage/storageAccounts",
        "location": account.location,
        "sku": {"name": account.sku, "tier": if account.is_premium() { "Premium" } else { "Standard" }},
        "kind": account.kind,
        "tags": account.tags,
        "properties": properties,
    })
}
