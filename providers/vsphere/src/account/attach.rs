//! Putting a disk on a VM, and taking it off.

use async_trait::async_trait;
use hawser_provider::{
    Attacher, Call, Change, DiskId, Error, ErrorClass, Machine, MachineId, Power, Reading, Reply, Segment,
};

use super::{
    Cns,
    adopt::no_such_disk,
    locate::Located,
    read::Sought,
    tasks::{Purpose, Running},
};
use crate::{
    ids::{DiskPath, Handle},
    vcenter::{VCenter, Vm, Xml, methods, volume_manager},
};

#[async_trait]
impl Attacher for Cns {
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine> {
        Ok(self.read_machines(call, ids).await)
    }

    async fn places(&self, call: Call<'_>, ids: &[MachineId]) -> Option<Reading<Segment>> {
        Some(Ok(self.read_places(call, ids).await))
    }

    async fn power(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Power> {
        Ok(self.read_power(call, ids).await)
    }

    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        match changes {
            [Change::Attach { disk, volume, .. }] => self.attach(call, machine, disk, &volume.handle).await,
            [Change::Detach { disk }] => self.detach(call, machine, disk).await,
            _ => Err(Error::invalid("CNS takes one change at a time")),
        }
    }
}

impl Cns {
    async fn vm(&self, call: Call<'_>, id: &MachineId) -> Result<(&VCenter, Vm), Error> {
        match self.vms(call, std::slice::from_ref(id)).await.pop().transpose().map_err(still_there)?.flatten()
        {
            Some((_, Vm { doubt: Some(error), .. })) => Err(still_there(error)),
            Some(found) => Ok(found),
            None => Err(Error::new(ErrorClass::NotFound, format!("no VM has the UUID {id}"))),
        }
    }

    async fn attach(
        &self,
        call: Call<'_>,
        machine: &MachineId,
        id: &DiskId,
        handle: &str,
    ) -> Result<Reply, Error> {
        let (vcenter, vm) = self.vm(call, machine).await?;
        let disk = self.identify_handle(call, handle).await?.ok_or_else(|| no_such_disk(id))?;
        if disk.vcenter.host() != vcenter.host() {
            let cause = format!(
                "disk {id} is in vCenter {}, and VM {machine} in {}",
                disk.vcenter.host(),
                vcenter.host()
            );
            return Err(Error::new(ErrorClass::WrongMachine, cause));
        }
        // Recent releases set the flag that `protect` wants as part of this.
        if let Some(registration) = self.register(call, &disk).await? {
            return Ok(Reply::Pending(registration));
        }
        let sought = Sought { path: protect(call, &disk).await?, id: Some(disk.id.clone()) };
        if vm.disks.iter().any(|device| sought.is(device)) {
            return Err(Error::new(ErrorClass::Conflict, format!("VM {machine} has disk {id} already")));
        }
        let arguments = volume_manager().nest("attachSpecs", pair(&disk, &vm));
        let purpose = Purpose::Attach(disk.id, vm.reference);
        self.start(call, vcenter, &methods::ATTACH, purpose, arguments).await.map(Reply::Pending)
    }

    /// Only the VM's own devices can say that there is nothing to do.
    async fn detach(&self, call: Call<'_>, machine: &MachineId, id: &DiskId) -> Result<Reply, Error> {
        let (vcenter, mut vm) = self.vm(call, machine).await?;
        let sought = match Handle::parse(id.as_str())? {
            Handle::Id(id) => Sought { id: Some(id), path: None },
            Handle::Path(path) => self.seek_file(call, id, path).await?,
        };
        let holds = |vm: &Vm| vm.disks.iter().any(|device| sought.is(device));
        if !holds(&vm) {
            // An attach can wait in vCenter's queue for longer than any read lag.
            let attach = Purpose::Attach(sought.id.clone().unwrap_or_default(), vm.reference.clone());
            if let Running::Surely(task) | Running::Perhaps(task) =
                self.running(call, vcenter, &attach).await.map_err(still_there)?
            {
                return Err(Error::new(ErrorClass::Conflict, format!("{task} may yet attach disk {id}")));
            }
            vm = self.vm(call, machine).await?.1;
            if !holds(&vm) {
                return Ok(Reply::AlreadySo);
            }
        }
        let unseen = || {
            Error::unavailable(format!(
                "VM {machine} has disk {id}, which no datastore's index of disks shows"
            ))
            .advise("Reconcile the datastore's inventory, as govc disk.ls -R does")
        };
        let detaching = async {
            let disk = self.identify(call, id).await?.ok_or_else(unseen)?;
            self.require_listed(call, &disk).await?;
            let arguments = volume_manager().nest("detachSpecs", pair(&disk, &vm));
            self.start(
                call,
                vcenter,
                &methods::DETACH,
                Purpose::Detach(disk.id, vm.reference.clone()),
                arguments,
            )
            .await
        };
        detaching.await.map(Reply::Pending).map_err(still_there)
    }

    async fn seek_file(&self, call: Call<'_>, id: &DiskId, path: DiskPath) -> Result<Sought, Error> {
        let seeking = async {
            let Some(disk) = self.identify(call, id).await? else {
                return Ok(Sought { id: None, path: Some(path) });
            };
            Ok(Sought { path: disk.file(call).await?.or(Some(path)), id: Some(disk.id) })
        };
        seeking.await.map_err(still_there)
    }
}

/// The controller takes `NotFound` for the end of a detach, which only a missing VM is.
fn still_there(error: Error) -> Error {
    match error.class {
        ErrorClass::NotFound => Error { class: ErrorClass::Unavailable, ..error },
        _ => error,
    }
}

fn pair(disk: &Located<'_>, vm: &Vm) -> Xml {
    Xml::new().id("volumeId", &disk.id).refer("vm", &vm.reference)
}

/// Makes sure that the disk is not destroyed with a VM that holds it. Returns its path.
async fn protect(call: Call<'_>, disk: &Located<'_>) -> Result<Option<DiskPath>, Error> {
    let (Located { vcenter, id, .. }, datastore) = (disk, disk.datastore(call).await?);
    let mut found = vcenter.disk(call, id, &datastore).await?;
    let unprotected =
        format!("disk {id} would be destroyed with its VM, so it is not attached: keepAfterDeleteVm");
    if !found.outlives_its_vm {
        let refused =
            |error: Error| Error { cause: format!("{unprotected} cannot be set: {error}"), ..error };
        vcenter.keep_after_vm(call, id, &datastore).await.map_err(refused)?;
        found = vcenter.disk(call, id, &datastore).await?;
    }
    if !found.outlives_its_vm {
        return Err(Error::unavailable(format!("{unprotected} was set, and does not show")));
    }
    Ok(DiskPath::parse(&found.path))
}
