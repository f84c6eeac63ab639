//! Checks CSI's messages, and turns them into what `volumes` and `shares` work with.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use hawser_provider::{COPIED_FROM, NodeRules, PUBLISHED_SIZE, Properties, Reach, Size};

use crate::{
    fault::{Fault, Result},
    filesystem::FsType,
    host::{MountOptions, mount},
    shares::{self, SharedVolume},
    volumes::{Filesystem, Volume, mount_point},
    wire::csi::{
        NodePublishVolumeRequest, NodeStageVolumeRequest, VolumeCapability,
        volume_capability::{AccessType, access_mode::Mode},
    },
};

/// Far above any cloud's.
const MAX_HANDLE_BYTES: usize = 1024;

/// Kubelet's mark on a volume that a pod declares with `csi:`.
const EPHEMERAL: &str = "csi.storage.k8s.io/ephemeral";

pub(super) fn volume(rules: &dyn NodeRules, request: NodeStageVolumeRequest) -> Result<Volume> {
    let handle = handle(request.volume_id)?;
    let staging = mount::resolve(&path("staging_target_path", &request.staging_target_path)?);
    let (mode, access) = access(request.volume_capability)?;
    let mut layout = rules.layout(&request.volume_context)?;
    layout.is_copy |= request.volume_context.contains_key(COPIED_FROM);
    Ok(Volume {
        filesystem: filesystem(mode, access, layout.fs_type.as_deref())?,
        size: published_size(&request.publish_context)?,
        mount_point: match rules.reach() {
            Reach::Mapped(mapper) => mount_point(mapper, &handle, &staging)?,
            _ => staging.clone(),
        },
        is_for_readers: is_for_readers(mode),
        is_shared: matches!(
            mode,
            Mode::MultiNodeReaderOnly | Mode::MultiNodeSingleWriter | Mode::MultiNodeMultiWriter
        ),
        attributes: request.volume_context,
        published: request.publish_context,
        secrets: request.secrets.into_iter().collect(),
        handle,
        layout,
        staging,
    })
}

/// Its `fsType` is not looked at: provisioners fill in ext4 by default.
pub(super) fn share(request: NodeStageVolumeRequest) -> Result<SharedVolume> {
    let (mode, AccessType::Mount(wanted)) = access(request.volume_capability)? else {
        return Err(Fault::Invalid("a file share cannot have volumeMode: Block".into()));
    };
    let mut options = shares::parse_options(&wanted.mount_flags)?;
    if is_for_readers(mode) {
        options.make_read_only();
    }
    let group = Some(&wanted.volume_mount_group).filter(|group| !group.is_empty()).map(|group| {
        let id = group.parse::<i32>().ok().and_then(|id| u32::try_from(id).ok());
        id.ok_or_else(|| Fault::Invalid(format!("fsGroup {group:?} is not a group's number")))
    });
    Ok(SharedVolume {
        handle: handle(request.volume_id)?,
        staging: mount::resolve(&path("staging_target_path", &request.staging_target_path)?),
        attributes: request.volume_context,
        secrets: request.secrets.into_iter().collect(),
        group: group.transpose()?,
        options,
    })
}

/// What a publish says of the volume itself.
pub(super) fn as_staged(request: NodePublishVolumeRequest) -> Result<NodeStageVolumeRequest> {
    // A pod writes the attributes of such a volume itself, so they could name anyone's Secret.
    if request.volume_context.get(EPHEMERAL).is_some_and(|mark| mark == "true") {
        let why = "inline (ephemeral) `csi` volumes are not supported. Use a PersistentVolume and a claim";
        return Err(Fault::Invalid(why.into()));
    }
    Ok(NodeStageVolumeRequest {
        volume_id: request.volume_id,
        publish_context: request.publish_context,
        staging_target_path: request.staging_target_path,
        volume_capability: request.volume_capability,
        secrets: BTreeMap::new(),
        volume_context: request.volume_context,
    })
}

pub(super) fn handle(id: String) -> Result<String> {
    match id.len() {
        0 => Err(missing("volume_id")),
        1..=MAX_HANDLE_BYTES if !id.contains(char::is_control) => Ok(id),
        _ => Err(Fault::Invalid(format!(
            "volume_id has a control character, or over {MAX_HANDLE_BYTES} bytes"
        ))),
    }
}

pub(super) fn path(field: &str, text: &str) -> Result<PathBuf> {
    let path = Path::new(text);
    let is_plain = !text.contains('\0') && path.components().all(|part| part != Component::ParentDir);
    match path.file_name() {
        Some(_) if path.is_absolute() && is_plain => Ok(path.components().collect()),
        _ if text.is_empty() => Err(missing(field)),
        _ => Err(Fault::Invalid(format!("{field} must be an absolute path without \"..\", but is {text:?}"))),
    }
}

/// A path where the volume is said to be already. CSI answers "not found" for any that has nothing.
pub(super) fn volume_path(text: &str) -> Result<PathBuf> {
    path("volume_path", text)
        .map_err(|fault| if text.is_empty() { fault } else { Fault::NotMounted(text.into()) })
}

fn access(capability: Option<VolumeCapability>) -> Result<(Mode, AccessType)> {
    let capability = capability.ok_or_else(|| missing("volume_capability"))?;
    let mode = capability.access_mode.ok_or_else(|| missing("volume_capability.access_mode"))?.mode();
    match capability.access_type.ok_or_else(|| missing("volume_capability.access_type"))? {
        AccessType::Mount(_) if mode == Mode::Unknown => Err(missing("a known access mode")),
        access => Ok((mode, access)),
    }
}

fn is_for_readers(mode: Mode) -> bool {
    matches!(mode, Mode::SingleNodeReaderOnly | Mode::MultiNodeReaderOnly)
}

fn filesystem(mode: Mode, access: AccessType, attribute: Option<&str>) -> Result<Option<Filesystem>> {
    let AccessType::Mount(mount) = access else { return Ok(None) };
    let mut options = MountOptions::parse(&mount.mount_flags)?;
    match mode {
        _ if is_for_readers(mode) => options.make_read_only(),
        Mode::MultiNodeMultiWriter | Mode::MultiNodeSingleWriter if !options.is_read_only() => {
            let why = "ext and XFS are corrupted when several nodes mount them. Use volumeMode: Block with ReadWriteMany";
            return Err(Fault::Invalid(why.into()));
        }
        _ => {}
    }
    let name = Some(attribute.unwrap_or(&mount.fs_type)).filter(|name| !name.trim().is_empty());
    let fs_type = name.map(|name| {
        FsType::named(name)
            .ok_or_else(|| Fault::Invalid(format!("fsType {name:?} is not ext2, ext3, ext4 or xfs")))
    });
    Ok(Some(Filesystem { fs_type: fs_type.transpose()?, options }))
}

fn published_size(published: &Properties) -> Result<Option<Size>> {
    let size = published.get(PUBLISHED_SIZE).map(|bytes| {
        bytes.parse().map_err(|_| {
            Fault::Invalid(format!("the attachment's {PUBLISHED_SIZE} is {bytes:?}, not a number"))
        })
    });
    Ok(size.transpose()?.map(Size::from_bytes))
}

fn missing(field: &str) -> Fault {
    Fault::Invalid(format!("the request lacks {field}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::csi::volume_capability::MountVolume;

    fn asked(mode: Mode, fs_type: &str, attribute: Option<&str>) -> Result<Filesystem> {
        let mount =
            MountVolume { fs_type: fs_type.into(), mount_flags: vec!["rw".into()], ..Default::default() };
        filesystem(mode, AccessType::Mount(mount), attribute).map(Option::unwrap)
    }

    #[test]
    fn the_access_mode_outranks_the_mount_options() {
        assert!(asked(Mode::MultiNodeReaderOnly, "", None).unwrap().options.is_read_only());
        assert!(
            asked(Mode::MultiNodeMultiWriter, "", None)
                .unwrap_err()
                .to_string()
                .contains("volumeMode: Block")
        );
    }

    #[test]
    fn the_filesystem_is_read_in_any_case_and_an_attribute_wins() {
        let fs_type =
            |name, attribute| asked(Mode::SingleNodeWriter, name, attribute).map(|asked| asked.fs_type);
        assert_eq!(fs_type("", None), Ok(None));
        assert_eq!(fs_type("ext4", Some(" XFS")), Ok(Some(FsType::Xfs)));
        assert!(fs_type("ntfs", None).unwrap_err().to_string().contains("\"ntfs\""));
    }

    #[test]
    fn a_path_is_absolute_and_plain() {
        assert_eq!(path("p", "/a//b/./c/").unwrap().as_os_str(), "/a/b/c");
        for refused in ["", "/", "a/b", "/a/../b", "/a\0"] {
            assert!(matches!(path("p", refused), Err(Fault::Invalid(_))), "{refused:?}");
        }
    }
}
