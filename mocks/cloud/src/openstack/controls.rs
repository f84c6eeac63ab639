//! The true state, and changes to it behind the API's back.

use super::OpenStack;
use super::config::{Config, DEFAULT_TYPE};
use super::error::{Error, Result};
use super::model::{Mishap, Power, Server, Snapshot, Volume};

impl OpenStack {
    pub fn volumes(&self) -> Vec<Volume> {
        self.lock().world.volumes.values().cloned().collect()
    }

    pub fn volume(&self, id: &str) -> Option<Volume> {
        self.lock().world.volumes.get(id).cloned()
    }

    pub fn servers(&self) -> Vec<Server> {
        self.lock().world.servers.values().cloned().collect()
    }

    /// Backups included.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.lock().world.snapshots.values().cloned().collect()
    }

    pub fn configure(&self, change: impl FnOnce(&mut Config)) {
        change(&mut self.lock().world.config);
    }

    /// Returns its ID.
    pub fn add_server(&self, zone: &str) -> Result<String> {
        let world = &mut self.lock().world;
        require_zone(&world.config.compute_zones, zone)?;
        let id = world.uuid();
        world.servers.insert(
            id.clone(),
            Server {
                id: id.clone(),
                zone: zone.into(),
                is_shelved: false,
                power: Power::Active,
                mappings: Vec::new(),
            },
        );
        Ok(id)
    }

    pub fn shelve(&self, id: &str) -> Result<()> {
        self.lock().world.server(id).map(|server| server.is_shelved = true)
    }

    /// Its volumes stay attached.
    pub fn set_power(&self, id: &str, power: Power) -> Result<()> {
        self.lock().world.server(id).map(|server| server.power = power)
    }

    /// Its volumes are detached.
    pub fn remove_server(&self, id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        for mapping in world.server(id)?.mappings.clone() {
            world.unplug(&mapping.volume, id)?;
        }
        world.servers.remove(id);
        Ok(())
    }

    /// Returns its ID.
    pub fn add_volume(&self, name: &str, zone: &str, gib: u32) -> Result<String> {
        let world = &mut self.lock().world;
        require_zone(&world.config.storage_zones, zone)?;
        let (id, name, zone, volume_type) = (world.uuid(), name.into(), zone.into(), DEFAULT_TYPE.into());
        let (status, created_at) = ("available", world.timestamp(world.now));
        let volume =
            Volume { id: id.clone(), name, status, gib, zone, volume_type, created_at, ..Volume::default() };
        world.volumes.insert(id.clone(), volume);
        Ok(id)
    }

    /// Adds to the metadata of a volume, a snapshot or a backup.
    pub fn mark(&self, id: &str, marks: &[(&str, &str)]) -> Result<()> {
        let world = &mut self.lock().world;
        let metadata = match world.snapshots.get_mut(id) {
            Some(snapshot) => &mut snapshot.metadata,
            None => &mut world.volume(id)?.metadata,
        };
        metadata.extend(marks.iter().map(|&(key, value)| (key.into(), value.into())));
        Ok(())
    }

    pub fn remove_volume(&self, id: &str) -> Result<()> {
        self.lock().world.volumes.remove(id).map(drop).ok_or_else(|| Error::missing("Volume", id))
    }

    /// Returns its ID.
    pub fn add_backup(&self, name: &str, volume: &str) -> Result<String> {
        let world = &mut self.lock().world;
        let backup = world.add_snapshot(name, volume)?;
        (backup.is_backup, backup.status) = (true, "available");
        Ok(backup.id.clone())
    }

    /// At once, in both services.
    pub fn plug(&self, volume: &str, server: &str) -> Result<()> {
        let world = &mut self.lock().world;
        world.reserve(volume, server)?;
        world.volume(volume)?.set_attachment(server, "attached");
        Ok(())
    }

    pub fn unplug(&self, volume: &str, server: &str) -> Result<()> {
        self.lock().world.unplug(volume, server)
    }

    /// Removes only Cinder's record of an attachment.
    pub fn drop_attachment(&self, volume: &str, server: &str) -> Result<()> {
        self.lock().world.drop_attachment(volume, server)
    }

    /// Removes only Nova's.
    pub fn drop_mapping(&self, volume: &str, server: &str) -> Result<()> {
        self.lock().world.drop_mapping(volume, server)
    }

    /// It befalls the next request of this action that is accepted.
    pub fn doom_next(&self, action: &str, mishap: Mishap) {
        self.lock().world.mishaps.push((action.into(), mishap));
    }

    /// From now on, Cinder's scheduler finds no room there.
    pub fn exhaust_zone(&self, zone: &str) {
        self.lock().world.full_zones.push(zone.into());
    }

    /// As in Keystone, this revokes the tokens.
    pub fn change_password(&self, password: &str) {
        self.lock().world.keystone.password = password.into();
        self.revoke_tokens();
    }

    pub fn revoke_tokens(&self) {
        self.lock().world.keystone.tokens.clear();
    }

    pub fn is_locked_out(&self) -> bool {
        self.lock().world.is_locked_out()
    }
}

fn require_zone(zones: &[String], zone: &str) -> Result<()> {
    if zones.iter().any(|known| known == zone) {
        Ok(())
    } else {
        Err(Error::missing("Availability zone", zone))
    }
}
