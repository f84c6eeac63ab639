//! ceph-csi's journal. A directory leads from a name to a UUID, and the UUID's record leads to the image.
//!
//! The record is written first and removed last, and it holds the name. So a handle always leads to all there is.

use hawser_provider::{Error, ErrorClass, Properties};

use super::{Client, Command, Image, Optional, garbled, monitors::Pool};
use crate::{
    class,
    ids::{Handle, Target, Uuid, check_name, from_hex},
};

const IMAGE_NAME: &str = "csi.imagename";
const IMAGE_ID: &str = "csi.imageid";
const JOURNAL_POOL: &str = "csi.journalpool";
const OWNER: &str = "csi.volume.owner";
const KMS: &str = "csi.volume.encryptKMS";
/// Of a snapshot: its volume's image, which is in the same pool.
const SOURCE: &str = "csi.source";
/// Of a clone, as `pool/image`. ceph-csi keeps no such key, and skips it.
const CLONED_FROM: &str = "hawser.dev/cloned-from";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Volume,
    Snapshot,
}

impl Kind {
    pub(crate) fn default_prefix(self) -> &'static str {
        self.pick("csi-vol-", "csi-snap-")
    }

    fn directory(self, instance: &str) -> String {
        format!("csi.{}.{instance}", self.pick("volumes", "snaps"))
    }

    /// A key of the directory, or the object of a record.
    fn entry(self, name: &str) -> String {
        format!("csi.{}.{name}", self.pick("volume", "snap"))
    }

    fn name_key(self) -> &'static str {
        self.pick("csi.volname", "csi.snapname")
    }

    fn pick(self, volume: &'static str, snapshot: &'static str) -> &'static str {
        if self == Self::Volume { volume } else { snapshot }
    }
}

/// Where an image is or would be, and what the journal has on it.
pub(crate) struct Located {
    pub(crate) kind: Kind,
    pub(crate) image: Image,
    record: Option<(Uuid, Properties)>,
}

impl Located {
    pub(crate) fn is_recorded(&self) -> bool {
        self.record.is_some()
    }

    /// What it was made under.
    pub(crate) fn name(&self) -> Option<&str> {
        self.get(self.kind.name_key())
    }

    /// The image's ID is recorded once it has been made.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.is_recorded() && self.get(IMAGE_ID).is_none()
    }

    /// The volume's image that this was to be a snapshot or a clone of.
    pub(crate) fn source(&self) -> Option<Image> {
        let (pool, name) = match self.get(SOURCE) {
            Some(name) => (self.image.pool.as_str(), name),
            None => self.get(CLONED_FROM)?.split_once('/')?,
        };
        let (pool, name) = (check_name("pool", pool).ok()?.into(), check_name("image", name).ok()?);
        Some(Image { pool, ..self.image.beside(name) })
    }

    pub(crate) fn refuse_encrypted(&self) -> Result<(), Error> {
        self.get(KMS).map_or(Ok(()), |_| Err(class::encrypted()))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.record.as_ref()?.1.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// A new volume or snapshot. Its directory is in its own pool.
pub(crate) struct Reservation<'a> {
    pub(crate) kind: Kind,
    pub(crate) name: &'a str,
    pub(crate) image: &'a Image,
    /// The namespace of the claim.
    pub(crate) owner: &'a str,
    pub(crate) source: Option<&'a Image>,
}

impl Client<'_> {
    /// `NotFound` if its pool has gone.
    pub(crate) async fn locate(&self, target: &Target) -> Result<Located, Error> {
        match target {
            Target::Journaled(handle) => self.follow(Kind::Volume, handle).await,
            Target::Migrated(named) | Target::Static(named) => {
                Ok(Located { kind: Kind::Volume, image: self.image(&named.pool, &named.image), record: None })
            }
        }
    }

    pub(crate) async fn follow(&self, kind: Kind, handle: &Handle) -> Result<Located, Error> {
        let gone =
            || Error::new(ErrorClass::NotFound, format!("the pool with ID {} does not exist", handle.pool));
        let pool = self.pool_numbered(handle.pool).await?.ok_or_else(gone)?;
        self.look_in(&pool.name, kind, &handle.uuid).await
    }

    pub(crate) async fn look_in(&self, pool: &str, kind: Kind, uuid: &Uuid) -> Result<Located, Error> {
        const NAME: &str = "rados listomapvals";
        let command = self.on_object(Command::read(NAME), pool, &kind.entry(&uuid.to_string()));
        let dump = self.run(command).await.optional()?;
        let record = dump.map(|dump| parse_dump(&dump).ok_or_else(|| garbled(NAME))).transpose()?;
        let name = match record.as_ref().and_then(|record| record.get(IMAGE_NAME)) {
            Some(name) => check_name("the journal's image", name)?.into(),
            None => format!("{}{uuid}", kind.default_prefix()),
        };
        Ok(Located {
            kind,
            image: self.image(pool, name),
            record: record.map(|record| (uuid.clone(), record)),
        })
    }

    /// What either controller has reserved under a name, as this pool knows it.
    pub(crate) async fn reserved(
        &self,
        pool: &Pool,
        kind: Kind,
        name: &str,
    ) -> Result<Vec<(Handle, Located)>, Error> {
        let ours = Handle { cluster: self.cluster.id.clone(), pool: pool.id, uuid: Uuid::of(name) };
        let listed = self.listed(&pool.name, kind, name).await?;
        let theirs = listed.map(|(id, uuid)| Handle { pool: id.unwrap_or(pool.id), uuid, ..ours.clone() });
        let mut found = Vec::new();
        for handle in theirs.filter(|theirs| *theirs != ours).into_iter().chain([ours]) {
            let located = self.follow(kind, &handle).await.optional()?;
            let is_it =
                |it: &Located| it.is_recorded() && it.get(kind.name_key()).is_none_or(|own| own == name);
            found.extend(located.filter(is_it).map(|located| (handle, located)));
        }
        Ok(found)
    }

    /// The UUID in a directory, with the image's pool if that is another.
    async fn listed(&self, pool: &str, kind: Kind, name: &str) -> Result<Option<(Option<u64>, Uuid)>, Error> {
        const NAME: &str = "rados getomapval";
        let command = self.on_object(Command::read(NAME), pool, &kind.directory(&self.ceph.instance));
        let value = self.run(command.operand(kind.entry(name)).operand("-")).await.optional()?;
        let parse = |value: &str| match value.split_once('/') {
            Some((pool, uuid)) => Some((Some(from_hex(pool, 16)?), Uuid::parse(uuid)?)),
            None => Some((None, Uuid::parse(value)?)),
        };
        value.map(|value| parse(&String::from_utf8_lossy(&value)).ok_or_else(|| garbled(NAME))).transpose()
    }

    /// The pool whose directory lists it.
    pub(crate) async fn journal_pool(&self, located: &Located) -> Result<Option<Pool>, Error> {
        match located.get(JOURNAL_POOL) {
            Some(id) => {
                self.pool_numbered(from_hex(id, 16).ok_or_else(|| garbled("rados listomapvals"))?).await
            }
            None => self.pool_named(&located.image.pool).await,
        }
    }

    /// [`Self::journal_pool`], if this instance's directory does list it. Its name may since have gone to another UUID.
    pub(crate) async fn directory_listing(&self, located: &Located) -> Result<Option<Pool>, Error> {
        let (Some(name), Some((uuid, _))) = (located.name(), &located.record) else { return Ok(None) };
        let Some(pool) = self.journal_pool(located).await? else { return Ok(None) };
        let listed = self.listed(&pool.name, located.kind, name).await?;
        Ok(listed.filter(|(_, listed)| listed == uuid).map(|_| pool))
    }

    pub(crate) async fn reserve(&self, new: &Reservation<'_>) -> Result<(), Error> {
        let Reservation { kind, name, image, owner, source } = *new;
        let uuid = Uuid::of(name).to_string();
        let mut record = vec![(kind.name_key(), name.to_owned()), (IMAGE_NAME, image.name.clone())];
        record.extend(source.map(|source| match kind {
            Kind::Volume => (CLONED_FROM, format!("{}/{}", source.pool, source.name)),
            Kind::Snapshot => (SOURCE, source.name.clone()),
        }));
        record.push((OWNER, owner.into()));
        for (key, value) in record {
            self.set(&image.pool, &kind.entry(&uuid), key, &value).await?;
        }
        self.set(&image.pool, &kind.directory(&self.ceph.instance), &kind.entry(name), &uuid).await
    }

    pub(crate) async fn finish(&self, new: &Reservation<'_>, image_id: &str) -> Result<(), Error> {
        self.set(&new.image.pool, &new.kind.entry(&Uuid::of(new.name).to_string()), IMAGE_ID, image_id).await
    }

    pub(crate) async fn forget(&self, located: &Located) -> Result<(), Error> {
        let (kind, Some((uuid, _))) = (located.kind, &located.record) else { return Ok(()) };
        if let Some(name) = located.name()
            && let Some(pool) = self.directory_listing(located).await?
        {
            let directory = kind.directory(&self.ceph.instance);
            let command = self.on_object(Command::change("rados rmomapkey"), &pool.name, &directory);
            self.change(command.operand(kind.entry(name))).await?;
        }
        let record = kind.entry(&uuid.to_string());
        self.change(self.on_object(Command::change("rados rm"), &located.image.pool, &record))
            .await
            .optional()
            .map(drop)
    }

    async fn set(&self, pool: &str, object: &str, key: &str, value: &str) -> Result<(), Error> {
        self.change(
            self.on_object(Command::change("rados setomapval"), pool, object).operand(key).operand(value),
        )
        .await
    }

    /// While it fetches the monitors' settings, `rados` does not tell a wrong key from a lost network.
    pub(super) fn on_object(&self, command: Command, pool: &str, object: &str) -> Command {
        let command = command.flag("no-mon-config").option("pool", pool);
        command.option("namespace", &self.cluster.rbd.rados_namespace).operand(object)
    }
}

/// Each entry is its key, `value (N bytes) :`, a hex dump and an empty line.
fn parse_dump(dump: &[u8]) -> Option<Properties> {
    let (mut lines, mut entries) = (str::from_utf8(dump).ok()?.lines(), Properties::new());
    while let Some(key) = lines.next() {
        let length: usize = lines.next()?.strip_prefix("value (")?.strip_suffix(" bytes) :")?.parse().ok()?;
        let rows = lines.by_ref().take_while(|line| !line.is_empty());
        let digits =
            rows.flat_map(|row| row.split('|').next().unwrap_or_default().split_whitespace().skip(1));
        let value = hex::decode(String::from_iter(digits)).ok().filter(|value| value.len() == length)?;
        entries.insert(key.into(), String::from_utf8(value).ok()?);
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_is_read_whole_or_not_at_all() {
        let dump = "a\nvalue (0 bytes) :\n\nb\nvalue (2 bytes) :\n00000000  7c 76     ||v|\n00000002\n\n";
        let entries = Properties::from([("a".into(), String::new()), ("b".into(), "|v".into())]);
        assert_eq!(parse_dump(dump.as_bytes()), Some(entries));
        assert_eq!(parse_dump(dump.replace(" 76", "").as_bytes()), None);
        assert_eq!(parse_dump(b"a\n"), None);
    }
}
