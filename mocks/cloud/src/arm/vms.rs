//! The actions on VMs, scale sets and sizes.

use serde::Deserialize;
use serde_json::{Value, json};

use super::config::Overlap;
use super::data_disks::{self, Attach};
use super::error::{Error, Result, ensure};
use super::model::{Caching, Power, Vm, key, last_segment};
use super::request::{Input, Reply};
use super::world::{ScaleSet, World};
use super::{paging, render, sizes};

fn scale_set<'a>(world: &'a World, input: &Input) -> Result<&'a ScaleSet> {
    let id = world.id_in(input, &format!("virtualMachineScaleSets/{}", input.text("vmScaleSetName")));
    world.scale_sets.get(&key(&id)).ok_or_else(|| Error::not_found(&id))
}

/// The VM that a path names. A scale set's missing instance is a 404 to a read, but a 400 to a write.
fn named<'a>(world: &'a World, input: &Input) -> Result<&'a Vm> {
    let Some(instance) = input.names.get("instanceId") else {
        return world.vm(&world.id_in(input, &format!("virtualMachines/{}", input.text("vmName"))));
    };
    let set =
        scale_set(world, input).map_err(|error| Error::new(404, "ParentResourceNotFound", error.message))?;
    ensure!(
        set.uniform,
        Error::bad_request("The operation is not allowed on a scale set with Flexible orchestration mode.")
    );
    world.vm(&format!("{}/virtualMachines/{instance}", set.id)).map_err(|_| {
        if input.body.is_empty() {
            return Error::new(404, "NotFound", "The entity was not found in this Azure location.");
        }
        Error::invalid(format!(
            "The provided instanceId {instance} is not an active Virtual Machine Scale Set VM instanceId."
        ))
    })
}

fn expands(input: &Input) -> Result<bool> {
    match input.get("$expand") {
        None | Some("userData") => Ok(false),
        Some(value) if value.eq_ignore_ascii_case("instanceView") => Ok(true),
        Some(value) => Err(Error::invalid(format!("The value '{value}' of parameter '$expand' is invalid."))),
    }
}

pub(super) fn get(world: &mut World, input: &Input) -> Result<Reply> {
    Ok(Reply::ok(render::vm(world, named(world, input)?, expands(input)?)))
}

pub(super) fn instance_view(world: &mut World, input: &Input) -> Result<Reply> {
    Ok(Reply::ok(render::instance_view(named(world, input)?)))
}

/// Leaves out the VMs of uniform scale sets, as Azure does.
pub(super) fn list(world: &mut World, input: &Input) -> Result<Reply> {
    let set = input.get("$filter").map(filtered_scale_set).transpose()?;
    let expand = expands(input)?;
    ensure!(!expand || set.is_some(), Error::bad_request("$expand can be used only with a valid $filter."));
    list_where(world, input, expand || input.get("statusOnly") == Some("true"), |vm| {
        !vm.kind.is_uniform() && set.as_ref().is_none_or(|set| is_member(world, vm, set))
    })
}

fn filtered_scale_set(filter: &str) -> Result<String> {
    let id = key(filter).replace('\'', "").strip_prefix("virtualmachinescaleset/id eq ").map(str::to_owned);
    id.ok_or_else(|| Error::invalid(format!("The value '{filter}' of parameter '$filter' is invalid.")))
}

fn is_member(world: &World, vm: &Vm, set: &str) -> bool {
    render::scale_set_id(world, vm).is_some_and(|id| key(&id) == key(set))
}

pub(super) fn list_in_scale_set(world: &mut World, input: &Input) -> Result<Reply> {
    let set = scale_set(world, input)?;
    list_where(world, input, expands(input)?, |vm| is_member(world, vm, &set.id))
}

fn list_where(world: &World, input: &Input, expand: bool, wanted: impl Fn(&Vm) -> bool) -> Result<Reply> {
    let vms = world.vms.iter_at(input.seen, "").filter(|vm| wanted(vm)).map(|vm| (vm.id.as_str(), vm));
    paging::page(world, input, vms, |vm| render::vm(world, vm, expand))
}

pub(super) fn list_scale_sets(world: &mut World, input: &Input) -> Result<Reply> {
    paging::page(world, input, world.scale_sets.values().map(|set| (set.id.as_str(), set)), |set| {
        let capacity = world.vms.iter().filter(|vm| is_member(world, vm, &set.id)).count();
        let name = last_segment(&set.id);
        json!({
            "name": name,
            "type": "Microsoft.Compute/virtualMachineScaleSets",
            "location": world.config.location,
            "sku": { "name": set.size, "tier": "Standard", "capacity": capacity },
            "properties": {
                "provisioningState": "Succeeded",
                "orchestrationMode": if set.uniform { "Uniform" } else { "Flexible" },
                "virtualMachineProfile": { "osProfile": { "computerNamePrefix": name } },
            },
        })
    })
}

pub(super) fn list_sizes(_: &mut World, _: &Input) -> Result<Reply> {
    let sizes = sizes::SIZES.iter().map(|size| {
        json!({
            "name": size.name,
            "numberOfCores": size.cores,
            "memoryInMB": size.memory_gib * 1024,
            "maxDataDiskCount": size.max_data_disks,
        })
    });
    Ok(Reply::ok(json!({ "value": sizes.collect::<Value>() })))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AttachDetach {
    data_disks_to_attach: Option<Vec<Entry>>,
    data_disks_to_detach: Option<Vec<Entry>>,
}

/// A disk in either kind of update.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    disk_id: Option<String>,
    managed_disk: Option<Reference>,
    create_option: Option<String>,
    lun: Option<u32>,
    caching: Option<Caching>,
    write_accelerator_enabled: Option<bool>,
    delete_option: Option<DeleteOption>,
    to_be_detached: Option<bool>,
    detach_option: Option<DetachOption>,
}

#[derive(Deserialize)]
struct Reference {
    id: String,
}

#[derive(PartialEq, Deserialize)]
enum DeleteOption {
    Delete,
    Detach,
}

#[derive(Deserialize)]
enum DetachOption {
    ForceDetach,
}

impl Entry {
    fn attach(&self, disk_id: &str) -> Attach {
        Attach {
            disk_id: disk_id.to_owned(),
            lun: self.lun,
            caching: self.caching,
            write_accelerator: self.write_accelerator_enabled == Some(true),
            delete_with_vm: self.delete_option == Some(DeleteOption::Delete),
        }
    }
}

/// A copy of the VM to change, so that a refused update changes nothing.
fn draft(world: &World, input: &Input) -> Result<Vm> {
    let vm = named(world, input)?;
    ensure!(
        vm.power != Power::Hibernated,
        Error::not_allowed("The disks of a hibernated VM cannot be changed.")
    );
    ensure!(
        world.config.overlap == Overlap::Preempt || world.operations.running(&vm.id).is_none(),
        Error::concurrent()
    );
    Ok(vm.clone())
}

/// Each entry's disk, which no other entry may name.
fn disk_ids<'a>(ids: impl Iterator<Item = Option<&'a String>>, field: &str) -> Result<Vec<&'a str>> {
    let mut seen: Vec<&str> = Vec::new();
    for id in ids {
        let id = id.ok_or_else(|| Error::missing(field))?;
        ensure!(
            seen.iter().all(|other| key(other) != key(id)),
            Error::invalid(format!("Disk '{id}' is specified more than once."))
        );
        seen.push(id);
    }
    Ok(seen)
}

pub(super) fn attach_detach(world: &mut World, input: &Input) -> Result<Reply> {
    let body: AttachDetach = input.json()?;
    let mut vm = draft(world, input)?;
    let detach = body.data_disks_to_detach.unwrap_or_default();
    let attach = body.data_disks_to_attach.unwrap_or_default();
    let ids = disk_ids(detach.iter().chain(&attach).map(|entry| entry.disk_id.as_ref()), "diskId")?;
    ensure!(!ids.is_empty(), Error::invalid("At least one data disk to attach or detach is required."));
    for (entry, id) in detach.iter().zip(&ids) {
        data_disks::detach(&mut vm, id, entry.detach_option.is_some())?;
    }
    for (entry, id) in attach.iter().zip(&ids[detach.len()..]) {
        data_disks::attach(world, &mut vm, entry.attach(id))?;
    }
    let operation = data_disks::begin(world, vm);
    Ok(world.accepted(input, &operation, Reply::new(202, Value::Null)))
}

pub(super) fn put(world: &mut World, input: &Input) -> Result<Reply> {
    let body: Value = input.json()?;
    world.check_location(body["location"].as_str().ok_or_else(|| Error::missing("location"))?)?;
    update(world, input)
}

/// An update with no `dataDisks` keeps them, and tries again whatever has failed.
pub(super) fn update(world: &mut World, input: &Input) -> Result<Reply> {
    let body: Value = input.json()?;
    let mut vm = draft(world, input)?;
    let entries = Option::<Vec<Entry>>::deserialize(&body["properties"]["storageProfile"]["dataDisks"])
        .map_err(|error| Error::invalid(format!("The parameter 'dataDisks' is invalid: {error}.")))?;
    if let Some(entries) = entries {
        replace_list(world, &mut vm, &entries)?;
    }
    let operation = data_disks::begin(world, vm);
    Ok(world.accepted(input, &operation, Reply::ok(render::vm(world, named(world, input)?, false))))
}

fn replace_list(world: &World, vm: &mut Vm, entries: &[Entry]) -> Result<()> {
    let ids = entries.iter().map(|entry| entry.managed_disk.as_ref().map(|disk| &disk.id));
    let ids = disk_ids(ids, "dataDisk.managedDisk.id")?;
    for old in vm.data_disks.clone().iter().filter(|old| !ids.iter().any(|id| old.is(id))) {
        data_disks::detach(vm, &old.disk_id, false)?;
    }
    for (entry, id) in entries.iter().zip(ids) {
        let lun = entry.lun.ok_or_else(|| Error::missing("dataDisk.lun"))?;
        match vm.data_disks.iter().position(|old| old.is(id)) {
            Some(_) if entry.to_be_detached == Some(true) => {
                data_disks::detach(vm, id, entry.detach_option.is_some())?;
            }
            Some(index) => {
                let old = &vm.data_disks[index];
                ensure!(!old.is_leaving(), data_disks::being_detached(vm, old));
                ensure!(old.lun == lun, Error::immutable("dataDisk.lun"));
                let caching = entry.caching.unwrap_or(old.caching);
                data_disks::check_caching(world.disk(id)?, caching)?;
                vm.data_disks[index].caching = caching;
            }
            None if entry.to_be_detached == Some(true) => {}
            None => {
                ensure!(
                    entry.create_option.as_ref().is_some_and(|option| option.eq_ignore_ascii_case("Attach")),
                    Error::invalid("A new data disk's createOption must be Attach.")
                );
                data_disks::attach(world, vm, entry.attach(id))?;
            }
        }
    }
    Ok(())
}
