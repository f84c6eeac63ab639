//! The options of an SMB or NFS mount, which mount.cifs and mount.nfs would otherwise put together.

use std::net::IpAddr;

use hawser_provider::{Protocol, Share};

use crate::{
    fault::{Fault, Result},
    host::MountOptions,
};

/// The kernel reads one page, and would drop the rest without a word.
const MAX_DATA_BYTES: usize = 4095;

/// They say who mounts, or where the key is sent.
const RESERVED: [&str; 18] = [
    "user",
    "username",
    "pass",
    "password",
    "pass2",
    "password2",
    "cred",
    "credentials",
    "guest",
    "ip",
    "addr",
    "mountaddr",
    "mounthost",
    "unc",
    "target",
    "path",
    "prefixpath",
    "source",
];

/// `sep` changes how the rest is read, and the others are for disks.
const UNSUPPORTED: [&str; 3] = ["sep", "read_ahead_kb", "directmount"];

pub(crate) fn parse_options(entries: &[String]) -> Result<MountOptions> {
    // SMB knows no quotes, so every comma counts. A value may be a password, and is not repeated.
    for option in entries.iter().flat_map(|entry| entry.split(',')) {
        let name = name(option.trim()).to_ascii_lowercase();
        let why = if RESERVED.contains(&name.as_str()) {
            "is not allowed: the server and the key come from the volume and its Secret"
        } else if UNSUPPORTED.contains(&name.as_str()) {
            "does not apply to a file share"
        } else {
            continue;
        };
        return Err(Fault::Invalid(format!("mount option {name:?} {why}")));
    }
    MountOptions::parse(entries)
}

/// The volume's own options, then the group and the provider's defaults where those leave a choice.
pub(super) fn complete(own: &MountOptions, share: &Share, group: Option<u32>) -> Result<MountOptions> {
    let is_smb = matches!(share.protocol, Protocol::Smb { .. });
    let group = group.filter(|_| is_smb).map(|group| format!("gid={group}"));
    let defaults = parse_options(&share.default_options)?;
    let is_open = |default: &String| !own.for_filesystem.iter().any(|option| displaces(option, default));
    let mut options = own.clone();
    options.for_filesystem.extend(group.into_iter().chain(defaults.for_filesystem).filter(is_open));
    options.flags |= defaults.flags;
    Ok(options)
}

fn displaces(option: &str, default: &str) -> bool {
    match (name(option), name(default)) {
        ("vers" | "nfsvers", "minorversion") => !option.ends_with("=4"),
        ("nfsvers", "vers") | ("acregmax" | "acdirmax", "actimeo") => true,
        (own, default) => own.trim_start_matches("no") == default.trim_start_matches("no"),
    }
}

pub(super) fn port(options: &MountOptions, protocol: &Protocol) -> Result<u16> {
    let given = options.for_filesystem.iter().rev().find_map(|option| option.strip_prefix("port="));
    match (given.unwrap_or("0").parse(), protocol) {
        (Ok(0), Protocol::Smb { .. }) => Ok(445),
        (Ok(0), Protocol::Nfs) => Ok(2049),
        (port, _) => {
            port.map_err(|_| Fault::Invalid("mount option \"port\" needs a number up to 65535".into()))
        }
    }
}

/// What the kernel is given. It holds the key, so it is never printed.
pub(super) fn data(options: &MountOptions, protocol: &Protocol, server: IpAddr) -> Result<String> {
    let ours = match protocol {
        Protocol::Smb { user, password } => format!("ip={server},{}", credentials(user, password.expose())?),
        Protocol::Nfs => format!("addr={server}"),
    };
    let data = [&options.for_filesystem[..], &[ours]].concat().join(",");
    if data.len() > MAX_DATA_BYTES {
        return Err(Fault::Invalid(format!(
            "the mount options and the key are longer than {MAX_DATA_BYTES} bytes"
        )));
    }
    Ok(data)
}

fn credentials(user: &str, password: &str) -> Result<String> {
    if user.is_empty() || user.contains(|c: char| c.is_control() || ",\"".contains(c)) {
        return Err(Fault::Invalid(
            "the share's user name is empty, or has a comma, a quote or a control character".into(),
        ));
    }
    // Security modules take their own options out first, and know nothing of doubled commas.
    let is_label =
        |part| name(part).ends_with("context") || part == "seclabel" || part.starts_with("smackfs");
    if password.is_empty() || password.contains(char::is_control) || password.split(',').skip(1).any(is_label)
    {
        return Err(Fault::Invalid(
            "the share's key is empty, or has a control character or a mount option in it".into(),
        ));
    }
    Ok(format!("username={user},password={}", password.replace(',', ",,")))
}

fn name(option: &str) -> &str {
    option.split_once('=').map_or(option, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use hawser_provider::Password;

    use super::*;

    fn smb(user: &str, password: &str) -> Protocol {
        Protocol::Smb { user: user.into(), password: Password::new(password) }
    }

    fn sent(protocol: Protocol, own: &str, defaults: &str) -> Result<String> {
        let default_options = vec![defaults.into()];
        let share =
            Share { protocol, server: "s".into(), path: "p".into(), default_options, permissions: None };
        let options = complete(&parse_options(&[own.into()])?, &share, Some(7))?;
        data(&options, &share.protocol, [127, 0, 0, 1].into())
    }

    #[test]
    fn the_key_comes_last_with_its_commas_doubled() {
        assert_eq!(
            sent(
                smb("me", ",a,ip=b"),
                "noexec,acregmax=1,dir_mode=0700",
                "dir_mode=0777,actimeo=30,mfsymlinks"
            )
            .unwrap(),
            "acregmax=1,dir_mode=0700,gid=7,mfsymlinks,ip=127.0.0.1,username=me,password=,,a,,ip=b"
        );
        assert!(sent(smb("me", "key"), "gid=9", "").unwrap().starts_with("gid=9,ip="));
    }

    #[test]
    fn the_volumes_nfs_version_is_not_mixed_with_the_default() {
        let sent = |own| sent(Protocol::Nfs, own, "vers=4,minorversion=1,noresvport").unwrap();
        assert_eq!(sent("nfsvers=4.2,resvport"), "nfsvers=4.2,resvport,addr=127.0.0.1");
        assert_eq!(sent("vers=4"), "vers=4,minorversion=1,noresvport,addr=127.0.0.1");
    }

    #[test]
    fn nothing_can_add_an_option_and_no_refusal_repeats_a_key() {
        let long = "hunter2".repeat(600);
        for (user, password, own, named) in [
            ("me", "key", "Password=hunter2\"", "\"password\""),
            ("me", "key", "context=\"a, ip=hunter2\"", "\"ip\""),
            ("me", "key", "sep=;", "\"sep\""),
            ("me,guest", "hunter2", "", "user name"),
            ("me", "", "", "empty"),
            ("me", "hunter2\0", "", "control character"),
            ("me", "hunter2,context=a", "", "mount option"),
            ("me", &long, "", "4095 bytes"),
        ] {
            let refusal = sent(smb(user, password), own, "").unwrap_err().to_string();
            assert!(refusal.contains(named) && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
