//! The ways in which a volume reaches a node.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::{Error, Password, Properties, SecretName, Secrets};

#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Reach<'a> {
    /// The controller has attached a disk, which a [`crate::Locator`] finds.
    Attached,
    /// The node makes a block device of it.
    Mapped(&'a dyn Mapper),
    /// It is a file share.
    Shared(&'a dyn ShareRules),
}

/// Maps volumes to block devices. Devices go by the kernel's name, such as `rbd0`.
///
/// Every call has a deadline and is safe to repeat, and a mapping outlives the process. `staging` is the folder
/// that kubelet made for the volume, where a mapper may keep files.
#[async_trait]
pub trait Mapper: Send + Sync {
    /// Where the vendor's plugin mounts the filesystem, or binds the device of a raw block volume.
    fn mount_point(&self, handle: &str, staging: &Path) -> PathBuf;

    /// Returns the device, which is proved to be this volume. One that is already mapped is reused.
    async fn map(&self, mapping: Mapping<'_>) -> Result<String, Error>;

    /// The device that either plugin has mapped for this volume, proved likewise. It needs no secret.
    async fn mapped(&self, handle: &str, staging: &Path) -> Result<Option<String>, Error>;

    /// Never by force. It also removes the mapper's files, and succeeds if nothing is mapped.
    async fn unmap(&self, handle: &str, staging: &Path) -> Result<(), Error>;
}

#[derive(Clone, Copy, Debug)]
pub struct Mapping<'a> {
    pub handle: &'a str,
    pub attributes: &'a Properties,
    /// The volume's node-stage secret.
    pub secrets: &'a Secrets,
    pub staging: &'a Path,
    /// This Node's name.
    pub node: &'a str,
    pub read_only: bool,
    /// Other nodes may map it at the same time.
    pub is_shared: bool,
}

/// How to mount a file share. No method here does I/O.
pub trait ShareRules: Send + Sync {
    /// The Secret to read when the volume has no node-stage secret. `None` if the share needs no key.
    fn key_secret(&self, handle: &str, attributes: &Properties) -> Result<Option<SecretName>, Error>;

    /// What cannot be honoured, or a key that is missing, is an `Invalid` error that names it.
    fn share(&self, handle: &str, attributes: &Properties, secrets: &Secrets) -> Result<Share, Error>;

    /// Which share it is, as far as that is known without a key. Kubelet gives a publish none.
    fn address(&self, handle: &str, attributes: &Properties) -> Result<ShareAddress, Error> {
        let Share { server, path, .. } = self.share(handle, attributes, &Secrets::default())?;
        Ok(ShareAddress { server: Some(server), path })
    }

    /// When the files of an NFS share are handed to a pod's `fsGroup`.
    fn regrouping(&self, _attributes: &Properties) -> Result<Regrouping, Error> {
        Ok(Regrouping::default())
    }
}

/// The fields are those of [`Share`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareAddress {
    /// `None` where the key's Secret has a say in it.
    pub server: Option<String>,
    pub path: String,
}

/// Kubernetes' `fsGroupChangePolicy`, and a way to opt out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Regrouping {
    Never,
    #[default]
    OnRootMismatch,
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub protocol: Protocol,
    /// A host name or an address.
    pub server: String,
    /// On the server, with no slash at either end.
    pub path: String,
    /// Mount options, each of which applies unless the volume sets one of the same name.
    pub default_options: Vec<String>,
    /// To be set on the share's root once it is mounted.
    pub permissions: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protocol {
    Smb { user: String, password: Password },
    Nfs,
}
