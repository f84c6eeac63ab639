//! Whether an instance runs. EC2 calls a hibernated one `stopped`, and says the rest in the state's reason.

use aws_sdk_ec2::{
    Client,
    types::{Instance, InstanceLifecycleType, InstanceStateName as State},
};
use hawser_provider::{Call, Error, MachineId, Power, Presence, Reading};

use super::instances;

pub(super) async fn read(client: &Client, call: Call<'_>, machines: &[MachineId]) -> Reading<Power> {
    let listing = instances::describe(client, call, machines).await?;
    let read = |id| Ok::<_, Error>(instances::unterminated(id, &listing)?.map(power));
    Ok(machines.iter().map(read).map(Presence::from).collect())
}

fn power(instance: &Instance) -> Power {
    let configured = instance.hibernation_options().and_then(|options| options.configured()) == Some(true);
    // A Spot request can ask for hibernation without the instance showing it.
    let may_hibernate = configured || instance.instance_lifecycle() == Some(&InstanceLifecycleType::Spot);
    match instance.state().and_then(|state| state.name()) {
        Some(State::Running) => Power::Running,
        Some(State::Stopped) => match instance.state_reason().and_then(|reason| reason.code()) {
            Some("Client.UserInitiatedHibernate") => Power::Asleep,
            Some("Client.UserInitiatedShutdown") => Power::Off,
            // An interruption, or a guest that hibernates itself, has the same reason as a shutdown.
            _ if may_hibernate => Power::Uncertain,
            _ => Power::Off,
        },
        _ => Power::Uncertain,
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::{HibernationOptions, InstanceState, StateReason, builders::InstanceBuilder};

    use super::*;

    fn instance(state: &str) -> InstanceBuilder {
        Instance::builder().state(InstanceState::builder().name(state.into()).build())
    }

    #[test]
    fn only_stopped_is_off() {
        assert_eq!(power(&instance("running").build()), Power::Running);
        assert_eq!(power(&instance("stopped").build()), Power::Off);
        for state in ["pending", "stopping", "shutting-down", "something-new"] {
            assert_eq!(power(&instance(state).build()), Power::Uncertain, "{state}");
        }
    }

    #[test]
    fn a_stopped_instance_that_may_have_kept_its_memory_is_not_off() {
        use Power::{Asleep, Off, Uncertain};
        for (reason, expected) in [
            (Some("Client.UserInitiatedHibernate"), [Asleep; 3]),
            (Some("Client.UserInitiatedShutdown"), [Off; 3]),
            (Some("Client.InstanceInitiatedShutdown"), [Off, Uncertain, Uncertain]),
            (Some("Server.SpotInstanceShutdown"), [Off, Uncertain, Uncertain]),
            (Some("Server.ScheduledStop"), [Off, Uncertain, Uncertain]),
            (None, [Off, Uncertain, Uncertain]),
        ] {
            let plain = instance("stopped")
                .state_reason(StateReason::builder().set_code(reason.map(Into::into)).build());
            let configured =
                plain.clone().hibernation_options(HibernationOptions::builder().configured(true).build());
            let spot = plain.clone().instance_lifecycle(InstanceLifecycleType::Spot);
            assert_eq!([plain, configured, spot].map(|kind| power(&kind.build())), expected, "{reason:?}");
        }
    }
}
