//! The IDs of disks that in-tree volumes name by their paths.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use hawser_provider::Error;
use parking_lot::Mutex;

use crate::{
    ids::{self, DiskPath},
    records::{Migration, VendorRecords},
};

/// A disk keeps its ID when Storage vMotion moves its file, so a record outranks the path itself.
pub(super) struct Paths {
    records: Arc<dyn VendorRecords>,
    ids: Mutex<BTreeMap<DiskPath, String>>,
    /// By ID, where vCenter spells the path otherwise than the volume does.
    files: Mutex<BTreeMap<String, DiskPath>>,
    was_read: AtomicBool,
}

impl Paths {
    pub(super) fn new(records: Arc<dyn VendorRecords>) -> Self {
        Self { records, ids: Mutex::default(), files: Mutex::default(), was_read: AtomicBool::new(false) }
    }

    pub(super) fn id_of(&self, path: &DiskPath) -> Option<String> {
        self.ids.lock().get(path).cloned()
    }

    pub(super) fn file_of(&self, id: &str) -> Option<DiskPath> {
        self.files.lock().get(id).cloned()
    }

    pub(super) fn note_file(&self, id: &str, file: &DiskPath) {
        self.files.lock().insert(id.into(), file.clone());
    }

    /// Reads the records again if any of `paths` has none, since the vendor's syncer writes them too.
    pub(super) async fn look_up(&self, paths: &[&DiskPath]) -> Result<(), Error> {
        if paths.iter().all(|path| self.id_of(path).is_some()) { Ok(()) } else { self.read().await }
    }

    /// By ID, as far as they are known. A cluster without in-tree volumes need not let Hawser read the records.
    pub(super) async fn all(&self) -> BTreeMap<String, DiskPath> {
        if !self.was_read.load(Ordering::Relaxed) {
            _ = self.read().await;
        }
        self.ids.lock().iter().map(|(path, id)| (id.clone(), path.clone())).collect()
    }

    async fn read(&self) -> Result<(), Error> {
        self.was_read.store(true, Ordering::Relaxed);
        let parse = |record: Migration| DiskPath::parse(&record.path).zip(ids::uuid(&record.volume));
        let recorded = self.records.migrations().await?.into_iter().filter_map(parse);
        let mut ids = self.ids.lock();
        for (path, id) in recorded {
            ids.entry(path).or_insert(id);
        }
        Ok(())
    }

    /// `spelling` is the volume's own, which is the only one that the vendor matches.
    pub(super) async fn record(&self, path: &DiskPath, spelling: &str, id: &str) -> Result<(), Error> {
        match self.id_of(path) {
            Some(known) if known == id => return Ok(()),
            Some(former) => self.forget(&former).await?,
            None => {}
        }
        self.records.add_migration(&Migration { path: spelling.into(), volume: id.into() }).await?;
        self.ids.lock().insert(path.clone(), id.into());
        Ok(())
    }

    pub(super) async fn forget(&self, id: &str) -> Result<(), Error> {
        if self.ids.lock().values().any(|known| known == id) {
            self.records.remove_migration(id).await?;
            self.ids.lock().retain(|_, known| known != id);
            self.files.lock().remove(id);
        }
        Ok(())
    }
}
