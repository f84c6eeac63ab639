//! What the controller publishes in a Node's annotations.

use hawser_provider::{MachineId, Segment};
use serde::{Deserialize, de::DeserializeOwned};

/// What an annotation of the controller's says, unless it is for a machine that this Node had before.
fn read<T: DeserializeOwned>(record: &str, machine: Option<&MachineId>) -> Option<T> {
    #[derive(Deserialize)]
    struct Record<T> {
        v: u32,
        machine: MachineId,
        #[serde(flatten)]
        says: T,
    }

    let record: Record<T> = serde_json::from_str(record).ok()?;
    (record.v == 1 && machine.is_none_or(|machine| *machine == record.machine)).then_some(record.says)
}

pub(crate) fn published_limit(record: &str, machine: Option<&MachineId>) -> Option<u32> {
    #[derive(Deserialize)]
    struct Limit {
        limit: i32,
    }

    let Limit { limit } = read(record, machine)?;
    u32::try_from(limit).ok().filter(|limit| *limit > 0)
}

/// It is empty in a cluster without zones.
pub(crate) fn published_place(record: &str, machine: Option<&MachineId>) -> Option<Segment> {
    #[derive(Deserialize)]
    struct Place {
        place: Segment,
    }

    read(record, machine).map(|Place { place }| place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sound_record_for_this_machine_gives_the_limit() {
        let limit = |record| published_limit(record, Some(&MachineId::new("m")));
        assert_eq!(limit(r#"{"v":1,"machine":"m","limit":25}"#), Some(25));
        assert_eq!(limit(r#"{"v":1,"machine":"earlier","limit":25}"#), None);
        assert_eq!(limit(r#"{"v":2,"machine":"m","limit":25}"#), None);
        assert_eq!(limit(r#"{"v":1,"machine":"m","limit":0}"#), None);
        assert_eq!(limit("25"), None);
    }

    #[test]
    fn an_empty_place_is_an_answer_and_a_missing_one_is_not() {
        let place = |record| published_place(record, Some(&MachineId::new("m")));
        assert_eq!(place(r#"{"v":1,"machine":"m","place":{}}"#), Some(Segment::new()));
        assert_eq!(place(r#"{"v":1,"machine":"m"}"#), None);
        assert_eq!(place(r#"{"v":1,"machine":"earlier","place":{"zone":"a"}}"#), None);
    }
}
