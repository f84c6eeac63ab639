//! Images, their snapshots, their metadata and the trash.

use std::{collections::BTreeSet, fmt, time::SystemTime};

use hawser_provider::{Error, Properties, Size};
use jiff::{civil::DateTime, tz::TimeZone};
use serde::Deserialize;

use super::{Client, Command, Optional, garbled};

/// It prints as `rbd` takes it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Image {
    pub(crate) pool: String,
    #[serde(rename = "pool_namespace")]
    pub(crate) namespace: String,
    #[serde(rename = "image")]
    pub(crate) name: String,
}

impl Image {
    pub(crate) fn beside(&self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// The hidden image that stands between a clone of a volume and its source.
    pub(crate) fn temp(&self) -> Self {
        self.beside(format!("{}-temp", self.name))
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.pool, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.pool, self.name),
        }
    }
}

/// An image as the listing of its pool has it.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Listed {
    #[serde(rename = "image")]
    pub(crate) name: String,
    #[serde(default)]
    id: String,
    pub(crate) size: u64,
    /// One with the image's own name, as the image behind a finished snapshot has.
    #[serde(skip)]
    pub(crate) has_own_snapshot: bool,
    /// Each snapshot has a row too.
    snapshot: Option<String>,
}

impl Listed {
    /// It tells the image from any other, in any cluster.
    pub(crate) fn key(&self) -> (String, String) {
        (self.id.clone(), self.name.clone())
    }
}

/// What is left out is Ceph's choice, or the parent's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shape<'a> {
    pub(crate) features: BTreeSet<&'a str>,
    pub(crate) data_pool: Option<&'a str>,
    pub(crate) object_size: Option<u64>,
    /// The unit in bytes, and the count.
    pub(crate) stripes: Option<(u64, u64)>,
}

impl Shape<'_> {
    fn apply(&self, mut command: Command) -> Command {
        if let Some(size) = self.object_size {
            command = command.option("object-size", format!("{size}B"));
        }
        if let Some((unit, count)) = self.stripes {
            command = command.option("stripe-unit", format!("{unit}B")).option("stripe-count", count);
        }
        let features = Vec::from_iter(self.features.iter().copied()).join(",");
        command.option("image-feature", features).option("data-pool", self.data_pool.unwrap_or_default())
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Info {
    /// An image of format 1 has none.
    #[serde(default)]
    pub(crate) id: String,
    size: u64,
    /// Those in the trash included.
    pub(crate) snapshot_count: usize,
    pub(crate) parent: Option<Relative>,
    create_timestamp: Option<String>,
    mirroring: Option<Mirroring>,
}

#[derive(Debug, Deserialize)]
struct Mirroring {
    state: String,
    primary: Option<bool>,
}

/// A parent or a child.
#[derive(Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Relative {
    #[serde(flatten)]
    pub(crate) image: Image,
    id: String,
    #[serde(rename = "trash")]
    pub(crate) is_trashed: bool,
}

impl Info {
    pub(crate) fn size(&self) -> Size {
        Size::from_bytes(self.size)
    }

    pub(crate) fn created_at(&self) -> Option<SystemTime> {
        let time = DateTime::strptime("%a %b %e %H:%M:%S %Y", self.create_timestamp.as_ref()?).ok()?;
        Some(time.to_zoned(TimeZone::UTC).ok()?.timestamp().into())
    }

    pub(crate) fn is_mirrored(&self) -> bool {
        self.mirroring.as_ref().is_some_and(|mirroring| mirroring.state != "disabled")
    }

    /// It is a mirror's copy of an image in another cluster.
    pub(crate) fn is_secondary(&self) -> bool {
        self.is_mirrored()
            && self.mirroring.as_ref().is_some_and(|mirroring| mirroring.primary == Some(false))
    }
}

impl Client<'_> {
    pub(crate) fn image(&self, pool: &str, name: impl Into<String>) -> Image {
        Image { pool: pool.into(), namespace: self.cluster.rbd.rados_namespace.clone(), name: name.into() }
    }

    /// Those in the trash are left out.
    pub(crate) async fn images(&self, pool: &str) -> Result<Vec<Listed>, Error> {
        let command = in_pool_of(Command::read("rbd ls").flag("long"), &self.image(pool, ""));
        let mut rows: Vec<Listed> = self.read(command).await?;
        let snapshots = rows.iter().filter_map(|row| row.snapshot.clone().filter(|name| *name == row.name));
        let snapshots = BTreeSet::from_iter(snapshots);
        rows.retain(|row| row.snapshot.is_none());
        rows.iter_mut().for_each(|row| row.has_own_snapshot = snapshots.contains(&row.name));
        Ok(rows)
    }

    pub(crate) async fn info(&self, image: &Image) -> Result<Info, Error> {
        self.read(Command::read("rbd info").operand(image)).await
    }

    pub(crate) async fn info_at(&self, image: &Image, snapshot: &str) -> Result<Info, Error> {
        self.read(Command::read("rbd info").operand(format!("{image}@{snapshot}"))).await
    }

    /// By its ID, which also works in the trash.
    pub(crate) async fn info_of(&self, relative: &Relative) -> Result<Info, Error> {
        self.read(in_pool_of(Command::read("rbd info"), &relative.image).option("image-id", &relative.id))
            .await
    }

    pub(crate) async fn children(&self, image: &Image) -> Result<Vec<Relative>, Error> {
        self.read(Command::read("rbd children").flag("all").operand(image)).await
    }

    pub(crate) async fn descendants(&self, image: &Image) -> Result<Vec<Relative>, Error> {
        self.read(Command::read("rbd children").flag("all").flag("descendants").operand(image)).await
    }

    pub(crate) async fn create(&self, image: &Image, size: Size, shape: &Shape<'_>) -> Result<(), Error> {
        self.change(shape.apply(Command::change("rbd create")).option("size", mib(size)).operand(image)).await
    }

    /// In format 2, which lets the parent's snapshot be removed while the clone lives.
    pub(crate) async fn clone_image(
        &self,
        parent: &Image,
        snapshot: &str,
        child: &Image,
        shape: &Shape<'_>,
    ) -> Result<(), Error> {
        let command = shape.apply(Command::change("rbd clone")).option("rbd-default-clone-format", 2);
        self.change(command.operand(format!("{parent}@{snapshot}")).operand(child)).await
    }

    /// `rbd` refuses to shrink it.
    pub(crate) async fn grow(&self, image: &Image, size: Size) -> Result<(), Error> {
        self.change(quiet("rbd resize").option("size", mib(size)).operand(image)).await
    }

    pub(crate) async fn flatten(&self, image: &Image) -> Result<(), Error> {
        self.change(quiet("rbd flatten").operand(image)).await
    }

    pub(crate) async fn add_snapshot(&self, image: &Image, snapshot: &str) -> Result<(), Error> {
        self.change(quiet("rbd snap create").operand(format!("{image}@{snapshot}"))).await
    }

    pub(crate) async fn remove_snapshot(&self, image: &Image, snapshot: &str) -> Result<(), Error> {
        self.change(quiet("rbd snap rm").operand(format!("{image}@{snapshot}"))).await.optional().map(drop)
    }

    pub(crate) async fn metadata(&self, image: &Image) -> Result<Properties, Error> {
        const NAME: &str = "rbd image-meta list";
        // It prints nothing at all for none.
        match self.run(Command::read(NAME).option("format", "json").operand(image)).await?.trim_ascii() {
            [] => Ok(Properties::new()),
            json => serde_json::from_slice(json).map_err(|_| garbled(NAME)),
        }
    }

    pub(crate) async fn set_metadata(&self, image: &Image, key: &str, value: &str) -> Result<(), Error> {
        self.change(Command::change("rbd image-meta set").operand(image).operand(key).operand(value)).await
    }

    pub(crate) async fn remove_metadata(&self, image: &Image, key: &str) -> Result<(), Error> {
        let command = Command::change("rbd image-meta remove").operand(image).operand(key);
        self.change(command).await.optional().map(drop)
    }

    /// Returns whether there was such an image.
    pub(crate) async fn move_to_trash(&self, image: &Image) -> Result<bool, Error> {
        Ok(self.change(Command::change("rbd trash mv").operand(image)).await.optional()?.is_some())
    }

    /// Clears away what a create that was killed can leave: a name with no image behind it.
    pub(crate) async fn remove_stub(&self, image: &Image) -> Result<(), Error> {
        self.change(quiet("rbd rm").operand(image)).await.optional().map(drop)
    }

    /// The trash's entries for these images of one pool, in their order, each with its ID for a name.
    pub(crate) async fn trashed(&self, images: &[Image]) -> Result<Vec<Image>, Error> {
        #[derive(Deserialize)]
        struct Entry {
            id: String,
            name: String,
        }
        let Some(first) = images.first() else { return Ok(Vec::new()) };
        let listed = self.read::<Vec<Entry>>(in_pool_of(Command::read("rbd trash ls"), first)).await;
        let (entries, mut found) = (listed.optional()?.unwrap_or_default(), Vec::new());
        for image in images {
            found.extend(entries.iter().filter(|it| it.name == image.name).map(|it| image.beside(&it.id)));
        }
        Ok(found)
    }

    /// Returns once the kernel has the device.
    pub(crate) async fn map(&self, image: &Image, options: &str, read_only: bool) -> Result<(), Error> {
        let command = Command::change("rbd map").option("device-type", "krbd").option("options", options);
        self.change(if read_only { command.flag("read-only") } else { command }.operand(image)).await
    }
}

fn quiet(name: &'static str) -> Command {
    Command::change(name).flag("no-progress")
}

fn in_pool_of(command: Command, image: &Image) -> Command {
    command.option("pool", &image.pool).option("namespace", &image.namespace)
}

fn mib(size: Size) -> String {
    format!("{}M", size.in_units_of(Size::MIB))
}
