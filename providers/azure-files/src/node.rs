//! How a node mounts a share.

use hawser_azure::shared::attribute;
use hawser_provider::{
    Enrolment, Error, NodeFacts, NodeRules, Properties, Protocol, Reach, Regrouping, SecretName, Secrets,
    Segment, Share, ShareAddress, ShareRules,
};

use crate::{
    handle::{CLAIM_NAMESPACE, Handle, VOLUME_NAME, expanded, is_account},
    key,
    plan::{Mounting, is_host},
    provider::DRIVER,
};

/// What ends the host names of storage accounts in the public cloud.
pub const PUBLIC_SUFFIX: &str = "core.windows.net";

const SMB_OPTIONS: &[&str] = &["file_mode=0777", "dir_mode=0777", "actimeo=30", "mfsymlinks", "nosharesock"];
const NFS_OPTIONS: &[&str] = &["vers=4", "minorversion=1", "sec=sys", "noresvport", "actimeo=30"];

#[derive(Clone, Debug)]
pub struct AzureFilesNode {
    suffix: String,
}

impl AzureFilesNode {
    /// For a cloud other than the public one.
    pub fn with_suffix(suffix: &str) -> Result<Self, Error> {
        let node = is_host(suffix).then(|| Self { suffix: suffix.into() });
        node.ok_or_else(|| Error::invalid(format!("{suffix:?} is not a domain")))
    }

    fn server(&self, mounting: &Mounting<'_>, account: &str) -> String {
        let usual = || format!("{account}.file.{}", mounting.suffix.unwrap_or(&self.suffix));
        mounting.server.map_or_else(usual, str::to_owned)
    }
}

impl Default for AzureFilesNode {
    fn default() -> Self {
        Self { suffix: PUBLIC_SUFFIX.into() }
    }
}

impl NodeRules for AzureFilesNode {
    fn driver(&self) -> &'static str {
        DRIVER.name
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &["file.csi.azure.com/agent-not-ready"]
    }

    fn reach(&self) -> Reach<'_> {
        Reach::Shared(self)
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        Ok(Enrolment { node_id: node.name.into(), topology: Segment::new(), machine: None, volume_limit: 0 })
    }
}

impl ShareRules for AzureFilesNode {
    fn key_secret(&self, handle: &str, attributes: &Properties) -> Result<Option<SecretName>, Error> {
        let (handle, mounting) = describe(handle, attributes)?;
        if mounting.is_nfs {
            return Ok(None);
        }
        let name = match mounting.secret_name {
            Some(name) => name.to_owned(),
            None => key::usual_secret(account_of(&handle)?),
        };
        let named = Some(handle.namespace.as_str()).filter(|namespace| !namespace.is_empty());
        let namespace = named.or(attribute(attributes, CLAIM_NAMESPACE)).unwrap_or("default");
        if !is_host(namespace) {
            return Err(Error::invalid(format!("{namespace:?} is not a namespace")));
        }
        Ok(Some(SecretName { namespace: namespace.into(), name }))
    }

    fn share(&self, handle: &str, attributes: &Properties, secrets: &Secrets) -> Result<Share, Error> {
        let (handle, mounting) = describe(handle, attributes)?;
        // An in-tree volume's handle can have its Secret's name in place of the account's.
        let account = if mounting.is_nfs { account_of(&handle)? } else { key::account_in(secrets)? };
        // Two classes can have one secretName, and that Secret holds the key of whichever came first.
        let is_provisioned = attribute(attributes, VOLUME_NAME).is_some() && !handle.account.is_empty();
        if is_provisioned && handle.account != account {
            let wanted = &handle.account;
            return Err(Error::invalid(format!(
                "the Secret is for storage account {account}, but the share is in {wanted}"
            )));
        }
        let (protocol, options, permissions) = if mounting.is_nfs {
            (
                Protocol::Nfs,
                NFS_OPTIONS,
                Some(mounting.permissions.unwrap_or(0o777)).filter(|mode| *mode != 0),
            )
        } else {
            (Protocol::Smb { user: account.into(), password: key::key_in(secrets)? }, SMB_OPTIONS, None)
        };
        Ok(Share {
            protocol,
            server: self.server(&mounting, account),
            path: path(&handle, &mounting, attributes)?,
            default_options: options.iter().map(|&option| option.into()).collect(),
            permissions,
        })
    }

    fn address(&self, handle: &str, attributes: &Properties) -> Result<ShareAddress, Error> {
        let (handle, mounting) = describe(handle, attributes)?;
        let is_known = mounting.is_nfs || mounting.server.is_some();
        let server = is_known.then(|| self.server(&mounting, &handle.account));
        Ok(ShareAddress { server, path: path(&handle, &mounting, attributes)? })
    }

    fn regrouping(&self, attributes: &Properties) -> Result<Regrouping, Error> {
        Ok(Mounting::read(attributes)?.regrouping)
    }
}

fn path(handle: &Handle, mounting: &Mounting<'_>, attributes: &Properties) -> Result<String, Error> {
    let folder = mounting.folder.map(|folder| expanded(folder, attributes));
    if let Some(folder) = folder.as_ref().filter(|folder| folder.contains("${")) {
        return Err(Error::invalid(format!(
            "folderName {folder:?} has a token that the volume has no value for"
        )));
    }
    let account = mounting.is_nfs.then(|| account_of(handle)).transpose()?;
    Ok(Vec::from_iter([account, Some(&handle.share), folder.as_deref()].into_iter().flatten()).join("/"))
}

fn describe<'a>(handle: &str, attributes: &'a Properties) -> Result<(Handle, Mounting<'a>), Error> {
    let mounting = Mounting::read(attributes)?;
    Ok((Handle::of_volume(handle, attributes)?, mounting))
}

fn account_of(handle: &Handle) -> Result<&str, Error> {
    let account = Some(handle.account.as_str()).filter(|account| is_account(account));
    account.ok_or_else(|| Error::invalid("neither the handle nor storageAccount names a storage account"))
}

#[cfg(test)]
mod tests {
    use hawser_provider::Password;

    use super::*;
    use crate::fixtures::map;

    const HANDLE: &str = "g#acct#data###shop";

    fn share(handle: &str, attributes: &[(&str, &str)]) -> Result<Share, Error> {
        let secrets = map(&[("azurestorageaccountname", "acct\n"), ("AccountKey", "dummy+key==")]);
        AzureFilesNode::default().share(handle, &map(attributes), &secrets.into_iter().collect())
    }

    fn secret(handle: &str, attributes: &[(&str, &str)]) -> Option<String> {
        let secret = AzureFilesNode::default().key_secret(handle, &map(attributes)).unwrap();
        secret.map(|SecretName { namespace, name }| format!("{namespace}/{name}"))
    }

    #[test]
    fn provisioned_in_tree_and_hand_written_volumes_mount_alike() {
        let expected = share(HANDLE, &[]).unwrap();
        assert_eq!((&*expected.server, &*expected.path), ("acct.file.core.windows.net", "data"));
        assert_eq!(
            expected.protocol,
            Protocol::Smb { user: "acct".into(), password: Password::new("dummy+key==") }
        );
        for handle in ["#acct#data#pv-1#shop", "g#my-secret#data#pv-1#shop", "unique"] {
            assert_eq!(share(handle, &[("sharename", "data")]).unwrap(), expected);
        }
        let address = AzureFilesNode::default().address(HANDLE, &Properties::new());
        assert_eq!(address, Ok(ShareAddress { server: None, path: expected.path }));
    }

    #[test]
    fn another_accounts_secret_does_not_redirect_a_provisioned_volume() {
        share(HANDLE, &[(VOLUME_NAME, "pvc-1")]).unwrap();
        let error = share("g#other#data###shop", &[(VOLUME_NAME, "pvc-1")]).unwrap_err();
        assert_eq!(error.cause, "the Secret is for storage account acct, but the share is in other");
    }

    #[test]
    fn nfs_needs_no_key_and_has_the_account_in_its_path() {
        let nfs =
            [("protocol", "nfs"), ("folderName", "/a/${pvc.metadata.namespace}/"), (CLAIM_NAMESPACE, "b")];
        let china = AzureFilesNode::with_suffix("core.chinacloudapi.cn").unwrap();
        let mounted = china.share(HANDLE, &map(&nfs), &Secrets::default()).unwrap();
        assert_eq!((&*mounted.server, &*mounted.path), ("acct.file.core.chinacloudapi.cn", "acct/data/a/b"));
        assert_eq!(
            (mounted.protocol, mounted.permissions, secret(HANDLE, &nfs)),
            (Protocol::Nfs, Some(0o777), None)
        );
        assert_eq!(share(HANDLE, &[nfs[0], ("mountPermissions", "0")]).unwrap().permissions, None);
    }

    #[test]
    fn the_key_is_looked_for_where_the_vendor_puts_it() {
        assert_eq!(secret(HANDLE, &[]).unwrap(), "shop/azure-storage-account-acct-secret");
        assert_eq!(secret(HANDLE, &[("secretName", "k"), ("secretnamespace", "n")]).unwrap(), "n/k");
        assert_eq!(secret("g#acct#data", &[("secretName", "k"), (CLAIM_NAMESPACE, "c")]).unwrap(), "c/k");
        assert_eq!(secret("g#acct#data", &[("secretName", "k")]).unwrap(), "default/k");
    }

    #[test]
    fn what_cannot_be_mounted_as_asked_is_refused_by_name() {
        for (key, value) in [
            ("fsType", "ext4"),
            ("mountWithManagedIdentity", "true"),
            ("encryptInTransit", "true"),
            ("server", "host,password=x"),
            ("folderName", "a/../b"),
            ("folderName", "${pv.metadata.name}"),
            ("secretName", "../x"),
            ("mountPermissions", "999"),
            ("shareName", "data#${#other"),
        ] {
            let error = share(HANDLE, &[(key, value)]).unwrap_err();
            assert!(error.cause.contains(key), "{error}");
        }
        let keyless = map(&[("accountname", "acct"), ("accountkey", " ")]).into_iter().collect();
        let error = AzureFilesNode::default().share(HANDLE, &Properties::new(), &keyless).unwrap_err();
        assert_eq!(error.cause, "the Secret has no azurestorageaccountkey");
    }
}
