//! Nova's servers, and attaching volumes to them.

use serde_json::{Value, json};

use super::config::MULTIATTACH_TYPE;
use super::error::{Error, Result};
use super::model::{Attachment, Mapping, Power, Server};
use super::paging::page;
use super::request::{Request, text};
use super::volumes::require_status;
use super::world::{Change, World};

impl World {
    /// The first half of an attach: Nova's mapping, and Cinder's reservation. Returns the device's name.
    pub(super) fn reserve(&mut self, volume_id: &str, server_id: &str) -> Result<String> {
        let (server, volume) = (self.server(server_id)?.clone(), self.volume(volume_id)?.clone());
        let is_shareable = volume.volume_type == MULTIATTACH_TYPE;
        let mut rivals = self.servers.values().filter(|other| !is_shareable || other.id == server.id);
        if rivals.any(|rival| rival.mapping(volume_id).is_some()) {
            return Err(Error::invalid_volume(format!("volume {volume_id} already attached")));
        }
        if !self.config.cross_zone_attach && server.zone != volume.zone {
            return Err(Error::invalid_volume(format!(
                "Instance {server_id} and volume {volume_id} are not in the same availability_zone. Instance is in {}. \
                 Volume is in {}",
                server.zone, volume.zone
            )));
        }
        let most = self.config.volumes_per_server;
        let mut names = ('b'..='z').take(most).map(|letter| format!("/dev/vd{letter}"));
        let device = names.find(|name| server.mappings.iter().all(|mapping| mapping.device != *name));
        let full = || {
            Error::new(
                403,
                format!("The maximum allowed number of disk devices ({}) has been exceeded.", most + 1),
            )
        };
        let device = device.ok_or_else(full)?;
        require_status(
            &volume,
            if is_shareable { &["available", "in-use"] } else { &["available"] },
            "reserve",
        )?;

        let attachment =
            Attachment { id: self.uuid(), server: server.id, device: device.clone(), status: "reserved" };
        self.server(server_id)?.mappings.push(Mapping { volume: volume.id, device: device.clone() });
        let volume = self.volume(volume_id)?;
        volume.attachments.push(attachment);
        volume.status = "reserved";
        Ok(device)
    }
}

pub(super) fn attach(world: &mut World, request: &Request) -> Result<Value> {
    let (server, volume) =
        (request.param("server"), text(&request.object("volumeAttachment", &["volumeId"])?["volumeId"]));
    if world.volume(volume)?.volume_type == MULTIATTACH_TYPE && request.version < 60 {
        return Err(Error::bad("Multiattach volumes need compute API version 2.60."));
    }
    require_not_suspended(world.server(server)?, "attach_volume")?;
    let device = world.reserve(volume, server)?;
    world.begin(request.route.action, Change::Attach { server: server.into(), volume: volume.into() });
    Ok(json!({"volumeAttachment": {"id": volume, "volumeId": volume, "serverId": server, "device": device}}))
}

pub(super) fn detach(world: &mut World, request: &Request) -> Result<Value> {
    let (server, id) = (request.param("server"), request.param("volume"));
    if world.server(server)?.is_shelved && request.version < 20 {
        return Err(Error::new(
            409,
            format!("Cannot 'detach_volume' instance {server} while it is in vm_state shelved"),
        ));
    }
    require_not_suspended(world.server(server)?, "detach_volume")?;
    if world.server(server)?.mapping(id).is_none() {
        return Err(Error::new(404, format!("Instance {server} is not attached to volume {id}")));
    }
    let volume = world.volume(id)?;
    require_status(volume, &["in-use"], "detach")?;
    volume.status = "detaching";
    world.begin(request.route.action, Change::Detach { server: server.into(), volume: id.into() });
    Ok(Value::Null)
}

fn require_not_suspended(server: &Server, to: &str) -> Result<()> {
    if server.power == Power::Suspended && !server.is_shelved {
        return Err(Error::new(
            409,
            format!("Cannot '{to}' instance {} while it is in vm_state suspended", server.id),
        ));
    }
    Ok(())
}

pub(super) fn get(world: &mut World, request: &Request) -> Result<Value> {
    Ok(json!({"server": render(world.server(request.param("server"))?)}))
}

pub(super) fn list(world: &mut World, request: &Request) -> Result<Value> {
    let mut servers = Vec::from_iter(world.servers.values().cloned());
    if world.config.cell_is_slow {
        servers.iter_mut().for_each(|server| server.mappings.clear());
    }
    page(world, request, "servers", servers.iter().map(render).collect())
}

fn render(server: &Server) -> Value {
    let volumes = Vec::from_iter(server.mappings.iter().map(|mapping| json!({"id": mapping.volume})));
    let (status, power_state, task_state) = match server.power {
        _ if server.is_shelved => ("SHELVED", 4, None),
        Power::Active => ("ACTIVE", 1, None),
        Power::Shutoff => ("SHUTOFF", 4, None),
        Power::PoweringOn => ("SHUTOFF", 4, Some("powering-on")),
        Power::Paused => ("PAUSED", 3, None),
        // With libvirt its memory is in a file, and the domain is shut down.
        Power::Suspended => ("SUSPENDED", 4, None),
    };
    json!({
        "id": server.id,
        "status": status,
        "OS-EXT-STS:power_state": power_state,
        "OS-EXT-STS:task_state": task_state,
        "image": {"id": "simulated"},
        "OS-EXT-AZ:availability_zone": server.zone,
        "os-extended-volumes:volumes_attached": volumes,
    })
}
