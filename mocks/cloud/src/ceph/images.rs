//! The `rbd` program.

use std::collections::BTreeSet;

use rustix::io::Errno;
use serde_json::{Value, json};

use super::command::{Answer, Command, Failure, Spec};
use super::model::World;
use super::{Image, Snapshot};

const DEFAULT_FEATURES: &str = "layering,exclusive-lock,object-map,fast-diff,deep-flatten";

impl World {
    pub(super) fn rbd(&mut self, command: &Command) -> Answer {
        match self.rbd_read(command)? {
            Some(_) if command.get("format") != "json" => {
                Err(Failure::new(Errno::INVAL, "only JSON is simulated"))
            }
            Some(Value::Null) => Ok(String::new()),
            Some(json) => Ok(format!("{json}\n")),
            None => self.rbd_change(command, &command.spec("image")?).map(|()| String::new()),
        }
    }

    /// `None` if it is not a read.
    fn rbd_read(&self, command: &Command) -> Result<Option<Value>, Failure> {
        let image = || self.open(&command.spec("image")?);
        Ok(Some(match command.action {
            "rbd info" if command.params.contains_key("image-id") => {
                self.render_info(self.by_id(&command.place(), command.get("image-id"))?, None)
            }
            "rbd info" => {
                let (image, name) = (image()?, command.spec("image")?.snapshot);
                self.render_info(image, name.map(|name| snapshot(image, &name)).transpose()?)
            }
            "rbd status" => self.render_status(image()?),
            "rbd children" => self.render_children(image()?, command),
            "rbd lock ls" => json!(image()?.locks),
            "rbd image-meta list" => json!(Some(&image()?.metadata).filter(|metadata| !metadata.is_empty())),
            "rbd ls" => {
                self.require_place(&command.place())?;
                self.render_listing(command)
            }
            "rbd trash ls" => {
                let place = command.place();
                self.require_place(&place)?;
                let trashed = self.images.values().filter(|image| image.is_trashed && image.place == place);
                trashed.map(|image| json!({"id": image.id, "name": image.name})).collect()
            }
            _ => return Ok(None),
        }))
    }

    fn rbd_change(&mut self, command: &Command, spec: &Spec) -> Result<(), Failure> {
        let (key, at) = (command.get("key"), spec.snapshot.as_deref().unwrap_or_default());
        let refuse = |errno, doing: &str| Err(Failure::new(errno, doing));
        match command.action {
            "rbd create" => {
                let features = features(command).unwrap_or_else(|| split(DEFAULT_FEATURES));
                self.add_image(spec, command, Image { size: size(command)?, features, ..Image::default() })?;
            }
            "rbd clone" => self.clone_image(command, spec, at)?,
            "rbd resize" => {
                let (image, size) = (self.open_mut(spec)?, size(command)?);
                if size <= image.size {
                    return refuse(Errno::INVAL, "the new size is not above the original size");
                }
                image.size = size;
            }
            "rbd snap create" => {
                let (id, image) = (self.next_serial(), self.open_mut(spec)?);
                if image.snapshot(at).is_some() {
                    return refuse(Errno::EXIST, "failed to create snapshot");
                }
                image.snapshots.push(Snapshot { id, name: at.into(), size: image.size, is_trashed: false });
            }
            "rbd snap rm" => {
                let image = self.open_mut(spec)?;
                let (id, number) = (image.id.clone(), snapshot(image, at)?.id);
                image.snapshots.iter_mut().for_each(|it| it.is_trashed |= it.id == number);
                self.release(Some((id, number)));
            }
            "rbd flatten" => match self.open(spec)? {
                Image { parent: Some(_), is_flat: false, id, .. } => self.flatten(&id.clone()),
                _ => return refuse(Errno::INVAL, "flatten error"),
            },
            "rbd image-meta set" if command.get("value").is_empty() => {
                return refuse(Errno::INVAL, "metadata value was not specified");
            }
            "rbd image-meta set" => {
                _ = self.open_mut(spec)?.metadata.insert(key.into(), command.get("value").into())
            }
            "rbd image-meta remove" => {
                if self.open_mut(spec)?.metadata.remove(key).is_none() {
                    return refuse(Errno::NOENT, "removing metadata failed");
                }
            }
            "rbd lock rm" => {
                let (locks, wanted) =
                    (&mut self.open_mut(spec)?.locks, (command.get("lock"), command.get("locker")));
                match locks.iter().position(|lock| (&*lock.id, &*lock.locker) == wanted) {
                    Some(index) => _ = locks.remove(index),
                    None => return refuse(Errno::NOENT, "releasing lock failed"),
                }
            }
            "rbd trash mv" => self.open_mut(spec)?.is_trashed = true,
            "rbd trash rm" => self.remove(&self.in_trash(spec)?.id.clone())?,
            "rbd rm" => self.remove(&self.open(spec)?.id.clone())?,
            other => return refuse(Errno::NOSYS, other),
        }
        Ok(())
    }

    fn clone_image(&mut self, command: &Command, spec: &Spec, at: &str) -> Result<(), Failure> {
        let parent = self.open(spec)?;
        let snapshot = snapshot(parent, at)?;
        if command.get("rbd-default-clone-format") != "2" {
            return Err(Failure::new(Errno::INVAL, "parent snapshot must be protected"));
        }
        if !parent.features.contains("layering") {
            return Err(Failure::new(Errno::NOSYS, "clone error"));
        }
        let mut child = Image {
            size: snapshot.size,
            features: features(command).unwrap_or_else(|| parent.features.clone()),
            parent: Some((parent.id.clone(), snapshot.id)),
            metadata: parent.metadata.clone(),
            ..Image::default()
        };
        child.metadata.retain(|key, _| !key.starts_with(".rbd"));
        self.add_image(&command.spec("child")?, command, child)
    }

    fn add_image(&mut self, spec: &Spec, command: &Command, image: Image) -> Result<(), Failure> {
        self.require_place(&spec.place)?;
        let data_pool = command.params.get("data-pool").cloned();
        data_pool.as_deref().map(|pool| self.require_pool(pool)).transpose()?;
        if self.open(spec).is_ok() {
            return Err(Failure::new(Errno::EXIST, "create error"));
        }
        let (id, place, name) =
            (format!("{:012x}", self.next_serial()), spec.place.clone(), spec.name.clone());
        self.images.insert(id.clone(), Image { id, place, name, data_pool, ..image });
        Ok(())
    }
}

fn snapshot<'a>(image: &'a Image, name: &str) -> Result<&'a Snapshot, Failure> {
    image.snapshot(name).ok_or_else(|| Failure::new(Errno::NOENT, "error setting snapshot context"))
}

fn size(command: &Command) -> Result<u64, Failure> {
    let mib = command.get("size").trim_end_matches('M').parse::<u64>().ok();
    mib.and_then(|mib| mib.checked_mul(1 << 20)).ok_or_else(|| Failure::new(Errno::INVAL, "invalid size"))
}

fn features(command: &Command) -> Option<BTreeSet<String>> {
    command.params.get("image-feature").map(|list| split(list))
}

fn split(list: &str) -> BTreeSet<String> {
    list.split(',').map(String::from).collect()
}
