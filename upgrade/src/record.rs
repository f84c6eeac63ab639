//! The way back. It is stored on the vendor's workload by the write that stops it, so neither happens alone.

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const KEY: &str = "hawser.dev/upgrade";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    v: u32,
    /// What it had before it was scaled to zero.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replicas: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    removed: Vec<Removed>,
    /// The upgrade ran to its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) done: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Removed {
    position: usize,
    container: Value,
}

impl Record {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let damaged = |error| {
            anyhow!(
                "its annotation {KEY} is damaged: {error}. Mend it, or restore the workload and remove it"
            )
        };
        let record: Value = serde_json::from_str(text).map_err(damaged)?;
        if record["v"].as_u64().is_some_and(|version| version > VERSION.into()) {
            bail!("its annotation {KEY} is from a later Hawser. Use that one");
        }
        serde_json::from_value(record).map_err(damaged)
    }

    /// The patch that stops `names`, of `containers`. `earlier` is the record of a stop that may be partly undone.
    pub(crate) fn stop(
        earlier: Option<&Self>,
        replicas: u64,
        containers: &[Value],
        names: &[String],
    ) -> Value {
        let all = earlier.map_or_else(|| containers.into(), |record| record.restored(containers));
        let is_stopped = |container: &Value| names.iter().any(|name| container["name"] == **name);
        let (removed, kept): (Vec<_>, Vec<_>) =
            all.into_iter().enumerate().partition(|(_, one)| is_stopped(one));
        let (record, spec) = if kept.is_empty() {
            let before = Some(replicas).filter(|now| *now > 0).or(earlier.and_then(|record| record.replicas));
            let removed = earlier.map(|record| record.removed.clone()).unwrap_or_default();
            (Self { replicas: before.or(Some(1)), removed, ..Self::default() }, json!({"replicas": 0}))
        } else {
            let removed =
                removed.into_iter().map(|(position, container)| Removed { position, container }).collect();
            let kept = Vec::from_iter(kept.into_iter().map(|(_, container)| container));
            (Self { removed, ..Self::default() }, json!({"template": {"spec": {"containers": kept}}}))
        };
        json!({"metadata": record.stored(), "spec": spec})
    }

    pub(crate) fn finish(self) -> Value {
        json!({"metadata": Self { done: true, ..self }.stored()})
    }

    /// The patch that undoes the stop. What someone has put back already stays as they made it.
    pub(crate) fn restore(&self, replicas: u64, containers: &[Value]) -> Value {
        let replicas = if replicas > 0 { replicas } else { self.replicas.unwrap_or(1) };
        let template = json!({"spec": {"containers": self.restored(containers)}});
        json!({"metadata": {"annotations": {KEY: null}}, "spec": {"replicas": replicas, "template": template}})
    }

    pub(crate) fn restored(&self, containers: &[Value]) -> Vec<Value> {
        let mut all = containers.to_vec();
        for Removed { position, container } in &self.removed {
            if all.iter().all(|present| present["name"] != container["name"]) {
                all.insert(all.len().min(*position), container.clone());
            }
        }
        all
    }

    fn stored(self) -> Value {
        json!({"annotations": {KEY: json!(Self { v: VERSION, ..self }).to_string()}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(replicas: u64) -> Value {
        let containers = json!([{"name": "driver", "future": [1]}, {"name": "syncer"}, {"name": "sidecar"}]);
        json!({"metadata": {"annotations": {}}, "spec": {"replicas": replicas, "template": {"spec": {"containers": containers}}}})
    }

    fn after(mut workload: Value, change: impl Fn(Option<Record>, u64, &[Value]) -> Value) -> Value {
        let record =
            workload["metadata"]["annotations"][KEY].as_str().map(|text| Record::parse(text).unwrap());
        let spec = &workload["spec"];
        let patch = change(
            record,
            spec["replicas"].as_u64().unwrap(),
            spec["template"]["spec"]["containers"].as_array().unwrap(),
        );
        json_patch::merge(&mut workload, &patch);
        workload
    }

    fn stopped(workload: Value, names: &[&str]) -> Value {
        let names = Vec::from_iter(names.iter().map(ToString::to_string));
        after(workload, |record, replicas, containers| {
            Record::stop(record.as_ref(), replicas, containers, &names)
        })
    }

    fn restored(workload: Value) -> Value {
        after(workload, |record, replicas, containers| record.unwrap().restore(replicas, containers))
    }

    #[test]
    fn a_stop_can_be_repeated_and_is_undone_exactly() {
        for names in [&["driver", "sidecar"][..], &["driver", "syncer", "sidecar"]] {
            let once = stopped(workload(3), names);
            assert_eq!(stopped(once.clone(), names), once);
            assert_eq!(restored(once), workload(3));
        }
        let kept = stopped(workload(3), &["driver", "sidecar"]);
        assert_eq!(
            kept["spec"],
            json!({"replicas": 3, "template": {"spec": {"containers": [{"name": "syncer"}]}}})
        );
    }

    #[test]
    fn what_was_stopped_or_put_back_by_hand_comes_back_once() {
        assert_eq!(restored(stopped(workload(0), &["driver", "syncer", "sidecar"])), workload(1));
        let mut upgraded = stopped(workload(2), &["driver", "sidecar"]);
        upgraded["spec"]["template"]["spec"]["containers"] =
            json!([{"name": "driver", "image": "new"}, {"name": "syncer"}]);
        let containers = &restored(upgraded)["spec"]["template"]["spec"]["containers"];
        assert_eq!(
            *containers,
            json!([{"name": "driver", "image": "new"}, {"name": "syncer"}, {"name": "sidecar"}])
        );
    }

    #[test]
    fn scaling_to_zero_forgets_no_container_that_an_earlier_stop_removed() {
        let once = stopped(workload(2), &["driver", "sidecar"]);
        assert_eq!(restored(stopped(once, &["driver", "syncer", "sidecar"])), workload(2));
    }

    #[test]
    fn version_1_keeps_its_form_and_a_later_one_is_refused() {
        for stored in [
            r#"{"done":true,"replicas":2,"v":1}"#,
            r#"{"removed":[{"container":{"name":"a"},"position":1}],"v":1}"#,
        ] {
            let again = Record::parse(stored).unwrap().stored();
            let again: Value = serde_json::from_str(again["annotations"][KEY].as_str().unwrap()).unwrap();
            assert_eq!(again, serde_json::from_str::<Value>(stored).unwrap());
        }
        assert!(Record::parse(r#"{"v":2,"replicas":"x"}"#).unwrap_err().to_string().contains("later Hawser"));
        assert!(Record::parse("{}").unwrap_err().to_string().contains("damaged"));
    }
}
