//! Reading instances.

use google_cloud_compute_v1::model::{self, attached_disk::Mode, instance::Status};
use hawser_provider::{Action, Attachment, AttachmentState, Call, Device, Error, Machine, MachineId, Power};

use super::{
    Compute,
    actions::{GET_INSTANCE, LIST_INSTANCES},
    bulk::{Answer, Model},
    disks::unreadable,
};
use crate::{
    ids::{self, Location, Resource},
    machine_type,
};

impl Model for model::Instance {
    const COLLECTION: &str = "instances";

    fn get(_: &Location) -> &'static Action {
        &GET_INSTANCE
    }

    fn list(_: &Location) -> &'static Action {
        &LIST_INSTANCES
    }

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl Compute {
    pub(super) async fn read_machines(&self, call: Call<'_>, ids: &[MachineId]) -> Vec<Answer<Machine>> {
        self.read_instances(call, ids, convert).await
    }

    pub(super) async fn read_power(&self, call: Call<'_>, ids: &[MachineId]) -> Vec<Answer<Power>> {
        self.read_instances(call, ids, |_, instance| Ok(power(instance.status.as_ref()))).await
    }

    async fn read_instances<T: Clone>(
        &self,
        call: Call<'_>,
        ids: &[MachineId],
        convert: impl Fn(&Resource, &model::Instance) -> Result<T, Error>,
    ) -> Vec<Answer<T>> {
        let instances: Vec<_> = ids.iter().map(Resource::instance).collect();
        let wanted = Vec::from_iter(instances.iter().flatten().cloned());
        let answers = self.read(call, wanted, convert).await;
        instances.into_iter().map(|at| answers.of(&at?)).collect()
    }

    pub(super) async fn get_machine(&self, call: Call<'_>, at: &Resource) -> Result<Machine, Error> {
        convert(at, &self.get(call, at).await?)
    }
}

fn power(status: Option<&Status>) -> Power {
    match status {
        Some(Status::Running) => Power::Running,
        Some(Status::Terminated | Status::Stopped) => Power::Off,
        Some(Status::Suspending | Status::Suspended) => Power::Asleep,
        _ => Power::Uncertain,
    }
}

/// The status plays no part: a `TERMINATED` instance is only stopped, and keeps its disks.
fn convert(at: &Resource, instance: &model::Instance) -> Result<Machine, Error> {
    let id = at.machine_id();
    let kind = ids::last_part(instance.machine_type.as_deref().unwrap_or_default());
    let mut attachments = Vec::new();
    for attached in &instance.disks {
        // A local SSD has no source, and takes no slot.
        let Some(source) = attached.source.as_deref().filter(|source| !source.is_empty()) else { continue };
        attachments.push(Attachment {
            disk: Resource::linked(source, "disks")
                .ok_or_else(|| unreadable(id.as_str(), "disks"))?
                .disk_id(),
            machine: id.clone(),
            device: attached.device_name.as_deref().map(Device::new),
            state: AttachmentState::Attached,
            read_only: attached.mode == Some(Mode::ReadOnly),
        });
    }
    let uid = instance.id.ok_or_else(|| unreadable(id.as_str(), "ID"))?;
    Ok(Machine {
        id,
        uid: Some(uid.to_string()),
        kind: kind.into(),
        slots: Some(machine_type::slots(kind)),
        attachments,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_instance_that_has_stopped_is_off() {
        for (statuses, expected) in [
            ("RUNNING", Power::Running),
            ("TERMINATED STOPPED", Power::Off),
            ("SUSPENDING SUSPENDED", Power::Asleep),
            (
                "PENDING PROVISIONING STAGING PENDING_STOP STOPPING DEPROVISIONING REPAIRING NEW",
                Power::Uncertain,
            ),
        ] {
            for status in statuses.split(' ') {
                assert_eq!(power(Some(&status.into())), expected, "{status}");
            }
        }
        assert_eq!(power(None), Power::Uncertain);
    }
}
