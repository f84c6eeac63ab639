//! Reading instances.

use aws_sdk_ec2::{
    Client,
    types::{AttachmentStatus, Instance, InstanceBlockDeviceMapping, InstanceStateName},
};
use hawser_provider::{
    Attachment, AttachmentState, Call, Device, DiskId, Error, Machine, MachineId, Presence, Reading,
};

use super::{
    Ec2,
    actions::DESCRIBE_INSTANCES,
    errors::unreadable,
    read::{Listing, MOST_FILTER_VALUES, PAGE_SIZE, all_pages, filter},
};
use crate::ids;

/// What is needed of an instance that is not terminated.
struct Live<'a> {
    kind: &'a str,
    interfaces: usize,
    /// Each with the index of its EBS card.
    attachments: Vec<(Attachment, i32)>,
}

pub(super) async fn machines(ec2: &Ec2, call: Call<'_>, machines: &[MachineId]) -> Reading<Machine> {
    let listing = describe(&ec2.client, call, machines).await?;
    let instances: Vec<_> = machines.iter().map(|id| live(id, &listing)).collect();
    let kinds = instances.iter().flatten().flatten().map(|instance| instance.kind).collect();
    let kinds = ec2.instance_types.look_up(&ec2.client, call, kinds).await;

    let machine = |(id, instance): (&MachineId, Result<Option<Live<'_>>, Error>)| {
        let Some(Live { kind, interfaces, attachments }) = instance? else {
            ec2.cards.forget(id);
            return Ok(None);
        };
        let facts = kinds[kind].clone()?;
        ec2.cards.observe(id, facts.cards, attachments.iter().map(|(held, card)| (held.disk.clone(), *card)));
        Ok(Some(Machine {
            id: id.clone(),
            uid: None,
            kind: kind.to_owned(),
            slots: Some(facts.limit.slots(interfaces)),
            attachments: attachments.into_iter().map(|(held, _)| held).collect(),
        }))
    };
    Ok(machines.iter().zip(instances).map(machine).map(Presence::from).collect())
}

pub(super) async fn describe(
    client: &Client,
    call: Call<'_>,
    machines: &[MachineId],
) -> Result<Listing<Instance>, Error> {
    let asked: Vec<_> = machines.iter().map(MachineId::as_str).filter(|id| ids::is_instance_id(id)).collect();
    let mut instances = Vec::new();
    for batch in asked.chunks(MOST_FILTER_VALUES) {
        let request = client
            .describe_instances()
            .filters(filter("instance-id", batch))
            .include_managed_resources(true)
            .max_results(PAGE_SIZE);
        let reservations = all_pages(
            call,
            &DESCRIBE_INSTANCES,
            |token| request.clone().set_next_token(token).send(),
            |page| (page.reservations, page.next_token),
        );
        for reservation in reservations.await? {
            instances
                .extend(reservation.instances.ok_or_else(|| unreadable(&DESCRIBE_INSTANCES, "instances"))?);
        }
    }
    Ok(Listing::new(&DESCRIBE_INSTANCES, instances, Instance::instance_id))
}

pub(super) fn unterminated<'a>(
    id: &MachineId,
    listing: &'a Listing<Instance>,
) -> Result<Option<&'a Instance>, Error> {
    if !ids::is_instance_id(id.as_str()) {
        return Err(Error::invalid(format!("{:?} is not an EC2 instance ID (i-...)", id.as_str())));
    }
    let Some(instance) = listing.get(id.as_str())? else { return Ok(None) };
    let state = instance.state().and_then(|state| state.name()).ok_or_else(|| lacks(id, "state"))?;
    Ok((*state != InstanceStateName::Terminated).then_some(instance))
}

fn lacks(id: &MachineId, field: &str) -> Error {
    unreadable(&DESCRIBE_INSTANCES, &format!("{field} for {id}"))
}

fn live<'a>(id: &MachineId, listing: &'a Listing<Instance>) -> Result<Option<Live<'a>>, Error> {
    let Some(instance) = unterminated(id, listing)? else { return Ok(None) };
    let lacks = |field| lacks(id, field);
    let mappings = instance.block_device_mappings.as_ref().ok_or_else(|| lacks("block devices"))?;
    let attachments = mappings.iter().filter_map(|mapping| attachment(id, mapping).transpose());
    Ok(Some(Live {
        kind: instance.instance_type().ok_or_else(|| lacks("instance type"))?.as_str(),
        interfaces: instance.network_interfaces().len(),
        attachments: attachments.collect::<Result<_, _>>().map_err(lacks)?,
    }))
}

/// `None` for one that is listed as detached. The error names the field that is missing.
fn attachment(
    machine: &MachineId,
    mapping: &InstanceBlockDeviceMapping,
) -> Result<Option<(Attachment, i32)>, &'static str> {
    let ebs = mapping.ebs().ok_or("volume in a block device")?;
    let state = match ebs.status().map(AttachmentStatus::as_str) {
        Some("attaching") => AttachmentState::Attaching,
        // moto gives the volume's state here.
        Some("attached" | "in-use") => AttachmentState::Attached,
        Some("detaching" | "busy") => AttachmentState::Detaching,
        Some("detached") => return Ok(None),
        _ => return Err("attachment state"),
    };
    let disk = DiskId::new(ebs.volume_id().ok_or("volume ID")?);
    let device = mapping.device_name().map(Device::new);
    Ok(Some((
        Attachment { disk, machine: machine.clone(), device, state, read_only: false },
        ebs.ebs_card_index.unwrap_or(0),
    )))
}
