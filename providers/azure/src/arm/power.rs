//! Whether a VM runs, by its instance view.

use hawser_provider::Power;

use super::vm_record::VmRecord;

pub(super) fn of(vm: &VmRecord) -> Power {
    let state = vm.status("powerstate/");
    match (state.as_deref(), vm.status("hibernationstate/").as_deref()) {
        (Some("running"), _) => Power::Running,
        (_, Some("hibernated")) => Power::Asleep,
        (Some("stopped" | "deallocated"), None) if !vm.can_hibernate() => Power::Off,
        // A guest that has hibernated itself only shows as stopped, and so may one that Azure is still hibernating.
        (Some("deallocated"), None) if vm.is("Succeeded") => Power::Off,
        _ => Power::Uncertain,
    }
}

#[cfg(test)]
mod tests {
    use Power::{Asleep, Off, Running, Uncertain};
    use serde_json::{from_value, json};

    use super::*;

    fn power(codes: &[&str], provisioning: &str, can_hibernate: bool) -> Power {
        let properties = json!({
            "provisioningState": provisioning,
            "additionalCapabilities": {"hibernationEnabled": can_hibernate},
            "instanceView": {"statuses": Vec::from_iter(codes.iter().map(|code| json!({"code": code})))},
        });
        of(&from_value(json!({"id": "vm", "properties": properties})).unwrap())
    }

    #[test]
    fn a_vm_is_off_only_once_it_has_stopped_and_cannot_have_kept_its_memory() {
        for (state, plain, if_it_can_hibernate) in [
            ("creating", Uncertain, Uncertain),
            ("starting", Uncertain, Uncertain),
            ("running", Running, Running),
            ("stopping", Uncertain, Uncertain),
            ("stopped", Off, Uncertain),
            ("deallocating", Uncertain, Uncertain),
            ("deallocated", Off, Off),
            ("unknown", Uncertain, Uncertain),
        ] {
            let codes = ["ProvisioningState/succeeded", &format!("PowerState/{state}")];
            let found = [false, true].map(|can_hibernate| power(&codes, "Succeeded", can_hibernate));
            assert_eq!(found, [plain, if_it_can_hibernate], "{state}");
        }
        let deallocated = "PowerState/deallocated";
        assert_eq!(power(&[deallocated, "HibernationState/Hibernated"], "Succeeded", true), Asleep);
        assert_eq!(power(&[deallocated, "HibernationState/Other"], "Succeeded", true), Uncertain);
        assert_eq!(power(&[deallocated], "Updating", true), Uncertain);
        assert_eq!(power(&[deallocated], "Updating", false), Off);
        assert_eq!(power(&[], "Failed", false), Uncertain);
    }
}
