//! The parameters that a node acts on. A class is held to them too, so that its volumes can be mounted.

use hawser_azure::shared::{attribute, choice, read};
use hawser_provider::{Error, Properties, Regrouping};

use super::flag;

const IDENTITY_MOUNTS: &str = "a share is mounted with its account's key, and never with an identity";
const KATA: &str = "confidential containers are not supported";

/// Switches that may only be off.
const REFUSED_IF_ON: [(&str, &str); 5] = [
    ("mountWithManagedIdentity", IDENTITY_MOUNTS),
    ("mountWithWorkloadIdentityToken", IDENTITY_MOUNTS),
    ("mountWithOAuthToken", IDENTITY_MOUNTS),
    ("encryptInTransit", "NFS over TLS takes the vendor's mount helper"),
    ("createFolderIfNotExist", "the folder must exist already"),
];
const REFUSED: [(&str, &str); 4] = [
    ("clientID", IDENTITY_MOUNTS),
    ("tenantID", IDENTITY_MOUNTS),
    ("confidentialContainerLabel", KATA),
    ("runtimeClassHandler", KATA),
];

#[derive(Clone, Debug)]
pub(crate) struct Mounting<'a> {
    pub is_nfs: bool,
    pub server: Option<&'a str>,
    pub suffix: Option<&'a str>,
    /// A template, with no slash at either end.
    pub folder: Option<&'a str>,
    pub permissions: Option<u32>,
    pub regrouping: Regrouping,
    pub secret_name: Option<&'a str>,
}

impl<'a> Mounting<'a> {
    pub(crate) fn read(properties: &'a Properties) -> Result<Self, Error> {
        refuse(properties, &REFUSED)?;
        for (key, why) in REFUSED_IF_ON {
            if flag(properties, key)? == Some(true) {
                return Err(unsupported(key, why));
            }
        }
        let fs_types = "cifs, smb or nfs: a disk image on a share (VHD mode) is not supported";
        let fs_type = read(properties, "fsType", fs_types, |kind| {
            ["cifs", "smb", "nfs"].contains(&kind).then_some(kind)
        })?;
        let protocol = choice(properties, "protocol", &["smb", "nfs"])?;
        if protocol.zip(fs_type).is_some_and(|(protocol, fs_type)| (protocol == "nfs") != (fs_type == "nfs"))
        {
            return Err(Error::invalid("fsType and protocol disagree; keep protocol"));
        }
        let regrouping =
            match choice(properties, "fsGroupChangePolicy", &["None", "Always", "OnRootMismatch"])? {
                Some("None") => Regrouping::Never,
                Some("Always") => Regrouping::Always,
                _ => Regrouping::OnRootMismatch,
            };
        let name =
            |key, what| read(properties, key, what, |text| is_host(text.trim()).then_some(text.trim()));
        let mode = |text| u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o7777);
        let folder =
            read(properties, "folderName", r#"a path without . or .. parts, or any of "\:|<>*?,"#, folder)?;
        Ok(Self {
            is_nfs: protocol.or(fs_type) == Some("nfs"),
            server: name("server", "a host name or an IPv4 address")?,
            suffix: name("storageEndpointSuffix", "a domain")?,
            folder: folder.filter(|folder| !folder.is_empty()),
            permissions: read(properties, "mountPermissions", "an octal mode", mode)?,
            regrouping,
            secret_name: name("secretName", "a Secret's name")?,
        })
    }
}

fn folder(text: &str) -> Option<&str> {
    let path = text.trim_matches('/');
    let is_plain = |part: &str| {
        !["", ".", ".."].contains(&part)
            && !part.contains(|c: char| c.is_control() || r#""\:|<>*?,"#.contains(c))
    };
    (path.is_empty() || path.split('/').all(is_plain)).then_some(path)
}

/// Kubernetes' names have this form too.
pub(crate) fn is_host(text: &str) -> bool {
    let is_label = |label: &str| {
        label.starts_with(|c: char| c != '-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// `refused` has each key with its reason.
pub(super) fn refuse(properties: &Properties, refused: &[(&str, &str)]) -> Result<(), Error> {
    let found = refused.iter().find(|(key, _)| attribute(properties, key).is_some());
    found.map_or(Ok(()), |(key, why)| Err(unsupported(key, why)))
}

fn unsupported(key: &str, why: &str) -> Error {
    Error::invalid(format!("{key} is not supported: {why}"))
}
