//! The true state, and changes behind the API's back.

use std::collections::BTreeSet;

use super::VCenter;
use super::model::{Delays, Disk, Power, Snapshot, Vm};
use super::soap::{Error, Result};
use crate::simulator::Paging;

impl VCenter {
    /// Unfinished ones too.
    pub fn disks(&self) -> Vec<Disk> {
        self.lock().world.disks.values().cloned().collect()
    }

    pub fn disk(&self, disk: &str) -> Option<Disk> {
        self.lock().world.disk(disk).ok().cloned()
    }

    /// Unfinished ones too.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.lock().world.snapshots.values().cloned().collect()
    }

    pub fn vms(&self) -> Vec<Vm> {
        self.lock().world.vms.values().cloned().collect()
    }

    /// With that many paravirtual controllers among its four. Returns its UUID.
    pub fn add_vm(&self, zone: &str, paravirtual: usize) -> Result<String> {
        let world = &mut self.lock().world;
        world.inventory.datastore(&format!("ds-{zone}"))?;
        let (uuid, reference) = (world.new_uuid(), format!("vm-{}", world.serial()));
        let vm = Vm {
            uuid: uuid.clone(),
            reference,
            zone: zone.into(),
            paravirtual: paravirtual.min(4),
            snapshot: None,
            is_forbidden: false,
            power: Power::On,
            is_disconnected: false,
        };
        world.vms.insert(uuid.clone(), vm);
        Ok(uuid)
    }

    /// Its disks go with it, unless they are flagged to stay.
    pub fn destroy_vm(&self, uuid: &str) -> Result<()> {
        let world = &mut self.lock().world;
        world.vms.remove(uuid).ok_or_else(|| Error::not_found(uuid))?;
        world.disks.retain(|_, disk| {
            disk.holder.take_if(|holder| holder == uuid).is_none() || disk.keep_after_delete_vm
        });
        Ok(())
    }

    /// Takes or removes a snapshot of the VM itself. While it has one, no disk can be detached.
    pub fn set_vm_snapshot(&self, uuid: &str, name: Option<&str>) -> Result<()> {
        self.lock().world.vms.get_mut(uuid).ok_or_else(|| Error::not_found(uuid))?.snapshot =
            name.map(Into::into);
        Ok(())
    }

    pub fn set_vm_forbidden(&self, uuid: &str, is_forbidden: bool) -> Result<()> {
        self.lock().world.vms.get_mut(uuid).ok_or_else(|| Error::not_found(uuid))?.is_forbidden =
            is_forbidden;
        Ok(())
    }

    /// It keeps its disks.
    pub fn set_vm_power(&self, uuid: &str, power: Power) -> Result<()> {
        self.lock().world.vms.get_mut(uuid).ok_or_else(|| Error::not_found(uuid))?.power = power;
        Ok(())
    }

    pub fn set_vm_disconnected(&self, uuid: &str, is_disconnected: bool) -> Result<()> {
        self.lock().world.vms.get_mut(uuid).ok_or_else(|| Error::not_found(uuid))?.is_disconnected =
            is_disconnected;
        Ok(())
    }

    /// How many SOAP sessions are open.
    pub fn sessions(&self) -> usize {
        self.lock().world.sessions.soap.len()
    }

    /// A volume of another cluster, on a zone's datastore. Returns its ID.
    pub fn add_volume(&self, name: &str, zone: &str, mib: u64) -> Result<String> {
        let id = self.add_file(&format!("fcd/{name}.vmdk"), zone, mib)?.id;
        self.edit_disk(&id, |disk| {
            (disk.is_first_class, disk.is_listed, disk.keep_after_delete_vm) = (true, true, true);
            (disk.name, disk.cluster_id) = (name.into(), Some("another".into()));
        })?;
        Ok(id)
    }

    /// A plain virtual disk, as the in-tree plugin made them.
    pub fn add_file(&self, file: &str, zone: &str, mib: u64) -> Result<Disk> {
        let world = &mut self.lock().world;
        let datastore = world.inventory.datastore(&format!("ds-{zone}"))?.name.clone();
        let disk = Disk { file: file.into(), ..world.new_disk(file, &datastore, mib) };
        world.disks.insert(disk.id.clone(), disk.clone());
        Ok(disk)
    }

    /// For instance, to drop it from CNS's catalogue.
    pub fn edit_disk(&self, disk: &str, edit: impl FnOnce(&mut Disk)) -> Result<()> {
        self.lock().world.disk_mut(disk).map(edit)
    }

    /// Returns its handle.
    pub fn add_snapshot(&self, disk: &str, description: &str) -> Result<String> {
        let world = &mut self.lock().world;
        let (disk, id, taken_at) = (world.disk(disk)?.id.clone(), world.new_uuid(), jiff::Timestamp::now());
        let snapshot =
            Snapshot { id: id.clone(), disk, description: description.into(), is_made: true, taken_at };
        Ok(world.snapshots.entry(id).or_insert(snapshot).handle())
    }

    pub fn delete_disk(&self, disk: &str) -> Result<()> {
        let world = &mut self.lock().world;
        let id = world.disk(disk)?.id.clone();
        world.disks.remove(&id);
        world.snapshots.retain(|_, snapshot| snapshot.disk != id);
        Ok(())
    }

    pub fn attach_disk(&self, disk: &str, vm: &str) -> Result<()> {
        self.lock().world.plug(disk, vm)
    }

    pub fn detach_disk(&self, disk: &str, vm: &str) -> Result<()> {
        self.lock().world.unplug(disk, vm)
    }

    pub fn set_full(&self, datastore: &str, is_full: bool) {
        set(&mut self.lock().world.full_datastores, datastore, is_full);
    }

    pub fn set_inaccessible(&self, datastore: &str, is_inaccessible: bool) {
        set(&mut self.lock().world.inaccessible_datastores, datastore, is_inaccessible);
    }

    /// Whether the user lacks the privilege to manage its files.
    pub fn set_forbidden(&self, datastore: &str, is_forbidden: bool) {
        set(&mut self.lock().world.forbidden_datastores, datastore, is_forbidden);
    }

    /// While it is so, the method's tasks keep running.
    pub fn set_stalled(&self, method: &str, is_stalled: bool) {
        set(&mut self.lock().world.tasks.stalled, method, is_stalled);
    }

    pub fn fail_next_task(&self, method: &str, fault: &str, message: &str) {
        self.lock().world.tasks.doomed.insert(method.into(), Error::new(fault, message));
    }

    /// Sessions outlast it.
    pub fn set_password(&self, password: &str) {
        self.lock().world.config.password = password.into();
    }

    pub fn end_sessions(&self) {
        let sessions = &mut self.lock().world.sessions;
        sessions.soap.clear();
        sessions.rest.clear();
    }

    pub fn is_locked_out(&self) -> bool {
        self.lock().world.is_locked_out()
    }

    pub fn set_delays(&self, delays: Delays) {
        self.lock().world.config.delays = delays;
    }

    pub fn set_paging(&self, paging: Paging) {
        self.lock().world.config.paging = paging;
    }

    pub fn set_echoing(&self, echoes_operation_ids: bool) {
        self.lock().world.config.echoes_operation_ids = echoes_operation_ids;
    }
}

fn set(names: &mut BTreeSet<String>, name: &str, is_in: bool) {
    if is_in {
        names.insert(name.into());
    } else {
        names.remove(name);
    }
}
