//! `DescribeInstances`.

use super::describe_volumes::write_mapping;
use crate::ec2::config::ACCOUNT;
use crate::ec2::error::{Kind, Result};
use crate::ec2::filter::{Field, Filters, each, one};
use crate::ec2::model::{Attachment, Instance, InstanceState, StopReason};
use crate::ec2::paging::{Listing, Page};
use crate::ec2::params::Params;
use crate::ec2::world::{ROOT_DEVICE, World};
use crate::ec2::xml::{Xml, time};
use crate::history::Moment;

const INSTANCES: Listing = Listing {
    id_param: "InstanceId",
    id_set: "instancesSet",
    result_set: "reservationSet",
    max_results: 1000,
    clamps: false,
};

struct Machine<'a> {
    instance: &'a Instance,
    mappings: Vec<&'a Attachment>,
}

fn fields<'a>() -> [Field<Machine<'a>>; 11] {
    [
        ("availability-zone", |m| one(&m.instance.zone)),
        ("availability-zone-id", |m| one(&m.instance.zone_id)),
        ("block-device-mapping.device-name", |m| each(m.mappings.iter().map(|a| &a.device))),
        ("block-device-mapping.status", |m| each(m.mappings.iter().map(|a| a.state))),
        ("block-device-mapping.volume-id", |m| each(m.mappings.iter().map(|a| &a.volume_id))),
        ("instance-id", |m| one(&m.instance.id)),
        ("instance-state-code", |m| one(state_code(m.instance.state))),
        ("instance-state-name", |m| one(m.instance.state)),
        ("instance-type", |m| one(m.instance.instance_type)),
        ("outpost-arn", |m| each(&m.instance.outpost_arn)),
        ("tag-key", |m| each(m.instance.tags.keys())),
    ]
}

pub(super) fn instances(world: &mut World, mut params: Params, seen: Moment, xml: &mut Xml) -> Result<()> {
    let filters = Filters::parse(&mut params, &fields(), Some(|machine| &machine.instance.tags))?;
    let page = Page::parse(&mut params, &INSTANCES, world.config.paging)?;
    params.flag("IncludeManagedResources")?;
    params.finish()?;
    if let Some(ids) = page.missing(|id| world.instances.get_at(id, seen).is_some()) {
        return Err(Kind::Instance.not_found(&ids));
    }
    let ids = page.listed().or(filters.only("instance-id"));
    let found = (world.instances.select_at(seen, &page.after, ids))
        .map(|instance| Machine { instance, mappings: world.mappings_at(&instance.id, seen) })
        .filter(|machine| filters.accept(machine))
        .map(|machine| (machine.instance.id.as_str(), machine));
    page.write(xml, found, |xml, machine| {
        xml.text("reservationId", machine.instance.id.replacen('i', "r", 1)).text("ownerId", ACCOUNT).list(
            "instancesSet",
            [machine],
            write_instance,
        );
    });
    Ok(())
}

fn state_code(state: InstanceState) -> u8 {
    match state {
        InstanceState::Running => 16,
        InstanceState::ShuttingDown => 32,
        InstanceState::Terminated => 48,
        InstanceState::Stopping => 64,
        InstanceState::Stopped => 80,
    }
}

fn write_instance(xml: &mut Xml, Machine { instance, mappings }: Machine<'_>) {
    xml.text("instanceId", &instance.id)
        .text("instanceType", instance.instance_type)
        .text("launchTime", time(instance.launched_at))
        .element("instanceState", |xml| {
            xml.text("code", state_code(instance.state)).text("name", instance.state);
        })
        .element("placement", |xml| {
            xml.text("availabilityZone", &instance.zone).text("availabilityZoneId", &instance.zone_id);
        })
        .element("hibernationOptions", |xml| {
            xml.text("configured", instance.stop_reason == Some(StopReason::Hibernate));
        })
        .optional("outpostArn", instance.outpost_arn.as_ref())
        // This call says `xen` for Nitro too. Only `DescribeInstanceTypes` tells them apart.
        .text("hypervisor", "xen")
        .text("virtualizationType", "hvm")
        .text("rootDeviceType", "ebs")
        .text("rootDeviceName", ROOT_DEVICE)
        .list("blockDeviceMapping", mappings, |xml, mapping| {
            xml.text("deviceName", &mapping.device).element("ebs", |xml| write_mapping(xml, mapping));
        })
        .list("networkInterfaceSet", instance.interfaces.iter().enumerate(), |xml, (index, id)| {
            xml.text("networkInterfaceId", id).text("status", "in-use").element("attachment", |xml| {
                xml.text("deviceIndex", index).text("networkCardIndex", 0).text("status", "attached");
            });
        })
        .tags(&instance.tags);
    if let Some(reason) = instance.stop_reason {
        let words = match reason {
            StopReason::Shutdown => "User initiated shutdown",
            StopReason::Hibernate => "User initiated hibernate",
        };
        xml.element("stateReason", |xml| {
            xml.text("code", reason).text("message", format!("{reason}: {words}"));
        });
    }
}
