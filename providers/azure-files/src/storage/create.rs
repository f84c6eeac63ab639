//! Makes a share, and first its storage account if need be. An [`Operation`] is the ID of an account on its way.

use hawser_azure::shared::{CLUSTER_ID, mentions};
use hawser_provider::{Call, Created, DiskSpec, Error, ErrorClass, Operation, OperationState};
use reqwest::Method;
use serde_json::Value;

use super::{
    Storage, actions,
    records::{AccountRecord, ShareRecord},
};
use crate::{
    handle::{AccountPath, SharePath},
    plan::{Blueprint, Sku},
};

/// The vendor's tag for an account that is to get no more shares.
const SKIP: &str = "skip-matching";

impl Storage {
    pub(super) async fn create_share(&self, call: Call<'_>, spec: &DiskSpec) -> Result<Created, Error> {
        let plan = Blueprint::new(spec, &self.manager.home)?;
        let _naming = if plan.names_its_share { Some(self.manager.naming.lock().await) } else { None };
        let place = match self.sole_place(call, &plan.site).await? {
            None if plan.names_its_share => self.existing_in_series(call, &plan).await?,
            place => place,
        };
        let Some(place) = place else { return self.create_in_series(call, spec, &plan).await };
        match self.manager.account(call, &place.account).await? {
            Some(account) => self.create_in(call, spec, &plan, &account).await,
            None if plan.may_create => self.create_account(call, &plan, &place.account).await,
            None => {
                let AccountPath { group, name, .. } = &place.account;
                Err(Error::invalid(format!("storageAccount {name} does not exist in resource group {group}"))
                    .advise("Correct storageAccount or resourceGroup, or set createAccount to \"true\"."))
            }
        }
    }

    /// An earlier account may have room again while the share is in a later one.
    async fn existing_in_series(&self, call: Call<'_>, plan: &Blueprint) -> Result<Option<SharePath>, Error> {
        for place in self.places_in_series(call, &plan.site).await? {
            if self.manager.share(call, &place).await?.is_some() {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    async fn create_in_series(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        plan: &Blueprint,
    ) -> Result<Created, Error> {
        let mut full: Option<(AccountPath, Error)> = None;
        for path in plan.site.series() {
            let Some(account) = self.manager.account(call, &path).await? else {
                // What an empty account has no room for, its successors would refuse too.
                if let Some((last, error)) = full
                    && self.manager.shares(call, (&last, "&$expand=deleted"), |_| Some(())).await?.is_empty()
                {
                    return Err(error);
                }
                return self.create_account(call, plan, &path).await;
            };
            if account.has_tag(SKIP) {
                continue;
            }
            match self.create_in(call, spec, plan, &account).await {
                Err(error)
                    if error.class == ErrorClass::OverQuota
                        && error.cause.contains("ExceedsAccountLimit") =>
                {
                    full = Some((path, error));
                }
                outcome => return outcome,
            }
        }
        Err(Error::new(
            ErrorClass::OverQuota,
            "every storage account that Hawser may make for this class is full",
        )
        .advise("Use another resourceGroup, or name a storageAccount."))
    }

    async fn create_account(
        &self,
        call: Call<'_>,
        plan: &Blueprint,
        path: &AccountPath,
    ) -> Result<Created, Error> {
        let resource = path.resource();
        match self
            .manager
            .write(call, &actions::CREATE_ACCOUNT, (Method::PUT, &resource), &plan.account.body())
            .await
        {
            // Another claim has asked for it first.
            Err(error) if mentions(&error.cause, "StorageAccountOperationInProgress") => {}
            Err(error) if mentions(&error.cause, "NetworkAclsValidationFailure") => {
                return Err(error.advise(
                    "Give each subnet the service endpoint Microsoft.Storage. Hawser changes no subnet.",
                ));
            }
            outcome => outcome?,
        }
        Ok(Created::Pending(Operation::new(resource)))
    }

    pub(super) async fn state_of(&self, call: Call<'_>, operation: &Operation) -> OperationState {
        let path = match AccountPath::of_resource(operation.as_str()) {
            Ok(path) => path,
            Err(error) => return OperationState::Failed(error),
        };
        match self.manager.account(call, &path).await {
            Ok(Some(account)) if account.is_ready() => OperationState::Done,
            Ok(Some(account)) if account.is_on_its_way() => OperationState::Running,
            Ok(_) => OperationState::Failed(not_made(&path)),
            Err(error) => OperationState::Unknown(error),
        }
    }

    async fn create_in(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        plan: &Blueprint,
        account: &AccountRecord,
    ) -> Result<Created, Error> {
        if account.is_on_its_way() {
            return Ok(Created::Pending(Operation::new(account.path.resource())));
        }
        if !account.is_ready() {
            return Err(not_made(&account.path));
        }
        self.require_match(call, plan, account).await?;
        let place = SharePath { account: account.path.clone(), name: plan.site.share.name.clone() };
        // A PUT would overwrite the quota and the metadata of a share that exists.
        match self.manager.share(call, &place).await? {
            Some(share) => self.join(call, spec, plan, (&place, share)).await?,
            None => {
                let body = plan.share(Sku(account.sku()))?;
                self.manager
                    .write(call, &actions::CREATE_SHARE, (Method::PUT, &place.resource()), &body)
                    .await?;
            }
        }
        Ok(Created::Disk(place.id()))
    }

    async fn require_match(
        &self,
        call: Call<'_>,
        plan: &Blueprint,
        account: &AccountRecord,
    ) -> Result<(), Error> {
        let is_chosen = plan.site.is_series && self.pinned.is_none();
        let refuse = |difference| {
            let advice = if is_chosen {
                format!(
                    "Put that property back, or give the account the tag {SKIP} so that Hawser makes another."
                )
            } else {
                "Change the class or the account.".into()
            };
            let name = &account.path.name;
            Err(Error::invalid(format!("storage account {name} does not match the class: {difference}"))
                .advise(advice))
        };
        if let Some(difference) = plan.account.account.mismatch(&account.json, is_chosen) {
            return refuse(difference);
        }
        let (wanted, path) = (&plan.account.file_service, account.path.file_service());
        if wanted.is_empty() {
            return Ok(());
        }
        let request = self.manager.request(Method::GET, &path, "");
        let service: Value =
            self.manager.wire.fetch(call, &actions::GET_SERVICE, request).await?.unwrap_or_default();
        if !service["properties"].is_object() {
            return Err(Error::unavailable(format!("Azure shows no file service in {}", account.path.name)));
        }
        match wanted.mismatch(&service, false) {
            // These cannot be set as the account is made.
            Some(_) if plan.may_create && self.pinned.is_none() && account.has_tag(CLUSTER_ID) => {
                self.manager.write(call, &actions::SET_SERVICE, (Method::PUT, &path), &wanted.body()).await
            }
            Some(difference) => refuse(difference),
            None => Ok(()),
        }
    }

    /// Gives the volume a share that exists.
    async fn join(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        plan: &Blueprint,
        (place, share): (&SharePath, ShareRecord),
    ) -> Result<(), Error> {
        let refuse = |why: String| {
            Err(Error::new(
                ErrorClass::Conflict,
                format!("share {} exists in {}, but {why}", place.name, place.account.name),
            ))
        };
        if share.is_nfs() != plan.is_nfs {
            return refuse("with the other protocol".into());
        }
        if share.size() < spec.size {
            return refuse(format!("its quota of {} is less than the {} asked for", share.size(), spec.size));
        }
        if share.was_made_for(spec.name.as_str()) || !share.serves_one_volume() {
            return Ok(());
        }
        self.mark_as_shared(call, place, share.properties.metadata.unwrap_or_default()).await
    }
}

fn not_made(path: &AccountPath) -> Error {
    Error::unavailable(format!("Azure has failed to make storage account {}, or is deleting it", path.name))
        .advise("The resource group's activity log has the reason.")
}
