//! Whether a server runs, by Nova's record of it.

use hawser_provider::Power;

use crate::api::records::ServerState;

// What the hypervisor last reported.
const RUNNING: u8 = 1;
const PAUSED: u8 = 3;
const SHUT_DOWN: u8 = 4;
const CRASHED: u8 = 6;
const SUSPENDED: u8 = 7;

/// A status stays as it was during most tasks, so a server that is starting is still `SHUTOFF`.
pub(super) fn of(server: &ServerState) -> Power {
    let is_host_lost = matches!(server.host_status.as_deref(), Some("UNKNOWN" | "DOWN"));
    match (server.status.as_str(), server.power_state) {
        _ if is_host_lost || server.task_state.is_some() => Power::Uncertain,
        ("PAUSED" | "SUSPENDED", _) | ("ACTIVE", Some(PAUSED | SUSPENDED)) => Power::Asleep,
        ("ACTIVE", Some(RUNNING)) => Power::Running,
        ("SHUTOFF" | "SHELVED" | "SOFT_DELETED", Some(SHUT_DOWN | CRASHED)) | ("SHELVED_OFFLOADED", _) => {
            Power::Off
        }
        _ => Power::Uncertain,
    }
}

#[cfg(test)]
mod tests {
    use Power::{Asleep, Off, Running, Uncertain};
    use serde_json::{from_value, json};

    use super::*;

    fn power(status: &str, power_state: Option<u8>, task: Option<&str>, host: Option<&str>) -> Power {
        let server = json!({
            "id": "0f4c7a52-91be-4d36-8a0e-5b7c2d19e6f3",
            "status": status,
            "OS-EXT-STS:power_state": power_state,
            "OS-EXT-STS:task_state": task,
            "host_status": host,
        });
        of(&from_value(server).unwrap())
    }

    #[test]
    fn a_server_is_off_only_if_its_status_and_its_hypervisor_agree() {
        let others = "BUILD DELETED ERROR HARD_REBOOT MIGRATING PASSWORD REBOOT REBUILD RESCUE RESIZE REVERT_RESIZE \
                      UNKNOWN VERIFY_RESIZE";
        let known = [
            ("ACTIVE", Running, Uncertain),
            ("PAUSED", Asleep, Asleep),
            ("SUSPENDED", Asleep, Asleep),
            ("SHUTOFF", Uncertain, Off),
            ("SHELVED", Uncertain, Off),
            ("SOFT_DELETED", Uncertain, Off),
            ("SHELVED_OFFLOADED", Off, Off),
        ];
        for (status, running, shut_down) in
            others.split(' ').map(|status| (status, Uncertain, Uncertain)).chain(known)
        {
            let found = [RUNNING, SHUT_DOWN].map(|state| power(status, Some(state), None, None));
            assert_eq!(found, [running, shut_down], "{status}");
        }
        assert_eq!(power("ACTIVE", Some(PAUSED), None, None), Asleep);
        let found = [Some(CRASHED), Some(0), None].map(|state| power("SHUTOFF", state, None, None));
        assert_eq!(found, [Off, Uncertain, Uncertain]);
    }

    #[test]
    fn a_task_or_a_lost_host_leaves_it_in_doubt() {
        assert_eq!(power("SHUTOFF", Some(SHUT_DOWN), Some("powering-on"), None), Uncertain);
        assert_eq!(power("SHELVED_OFFLOADED", Some(SHUT_DOWN), Some("spawning"), None), Uncertain);
        let found = ["UP", "MAINTENANCE", "", "UNKNOWN", "DOWN"]
            .map(|host| power("SHUTOFF", Some(SHUT_DOWN), None, Some(host)));
        assert_eq!(found, [Off, Off, Off, Uncertain, Uncertain]);
    }
}
