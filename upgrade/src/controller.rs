//! A vendor's controller: the workload, and which of its containers Hawser replaces.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use hawser_controller::inspect::Remark;
use hawser_provider::Driver;
use k8s_openapi::api::core::v1::PodSpec;
use serde::Serialize;

use crate::{Manager, Vendor, Workload, Workloads, record::Record, vendor::Invocation};

const PROVISIONER: &str = "provisioner";
const SIDECARS: [&str; 4] = [PROVISIONER, "attacher", "resizer", "snapshotter"];
/// They only watch or front the others.
const ESCORTS: [&str; 3] = ["liveness", "rbac-proxy", "log-collector"];
const LACKING_GATES: [(&str, &str); 2] = [
    ("CrossNamespaceVolumeDataSource", "Hawser refuses a data source in another namespace"),
    ("CSIVolumeGroupSnapshot", "Hawser serves no VolumeGroupSnapshots"),
];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VendorController {
    /// As `deployment/NAMESPACE/NAME`.
    pub workload: String,
    pub image: String,
    pub replicas: u64,
    /// Containers.
    pub replaced: Vec<String>,
    pub kept: Vec<String>,
    pub is_stopped: bool,
    pub manager: Option<Manager>,
    #[serde(skip)]
    pub(crate) source: Workload,
    #[serde(skip)]
    pub(crate) record: Option<Record>,
    /// With the containers that an upgrade has removed.
    #[serde(skip)]
    pub(crate) pod: PodSpec,
    /// Its driver's place among the containers.
    #[serde(skip)]
    position: usize,
}

impl VendorController {
    pub(crate) fn find(workloads: &Workloads, vendor: &Vendor, driver: &str) -> Result<Option<Self>> {
        let recognised = workloads.0.iter().map(|workload| Self::recognise(workload, vendor, driver));
        let mut found = Vec::from_iter(recognised.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        // A copy that somebody stopped long ago is no rival.
        if found.iter().any(Self::matters) {
            found.retain(Self::matters);
        }
        if found.len() > 1 {
            let names = Vec::from_iter(found.iter().map(|it| it.workload.as_str())).join(" and ");
            bail!(
                "{names} each look like the controller of {driver}. Stop all but one, or choose with --namespace"
            );
        }
        Ok(found.pop())
    }

    pub fn recognise(workload: &Workload, vendor: &Vendor, driver: &str) -> Result<Option<Self>> {
        let (record, damage) =
            workload.record().map_or_else(|damage| (None, Some(damage)), |record| (record, None));
        let present = workload.containers();
        let pod = record
            .as_ref()
            .map_or_else(|| workload.pod(), |record| workload.pod_with(&record.restored(present)));
        let programs = programs(&pod);
        let sidecars = Vec::from_iter(programs.iter().filter(|program| role_of(program).is_some()));
        let sockets = BTreeSet::from_iter(sidecars.iter().flat_map(|sidecar| socket_volumes(sidecar)));

        let by_name = programs.iter().position(|it| vendor.containers.contains(&it.container.name.as_str()));
        let by_image =
            || programs.iter().position(|it| vendor.images.contains(&it.image()) && !is_escort(it));
        let serves = |position: &usize| {
            programs[*position].flag("drivername").unwrap_or(vendor.usual_driver) == driver
        };
        let Some(position) = by_name.or_else(by_image).filter(serves).filter(|_| !sidecars.is_empty()) else {
            return Ok(None);
        };
        // Anybody can put that annotation on a workload, so it matters only on one that would be chosen.
        if let Some(damage) = damage {
            bail!("{damage:#}. If that is not the vendor's controller, choose with --namespace");
        }

        // Without the driver, whatever talks to its socket would only crash.
        let (replaced, kept): (Vec<_>, Vec<_>) = programs.iter().enumerate().partition(|(index, it)| {
            *index == position
                || role_of(it).is_some()
                || is_escort(it)
                || socket_volumes(it).any(|name| sockets.contains(name))
        });
        let names = |programs: Vec<(usize, &Invocation<'_>)>| {
            Vec::from_iter(programs.iter().map(|(_, it)| it.container.name.clone()))
        };
        let (replaced, kept) = (names(replaced), names(kept));
        let runs_one =
            present.iter().any(|container| replaced.iter().any(|name| container["name"] == **name));
        Ok(Some(Self {
            workload: workload.to_string(),
            image: pod.containers[position].image.clone().unwrap_or_default(),
            replicas: workload.replicas(),
            is_stopped: workload.replicas() == 0 || !runs_one,
            manager: Manager::of(&workload.object.metadata),
            source: workload.clone(),
            replaced,
            kept,
            record,
            pod,
            position,
        }))
    }

    pub(crate) fn driver(&self) -> Invocation<'_> {
        Invocation::of(&self.pod.containers[self.position], &self.pod)
    }

    /// The namespaces in which its sidecars keep their leases.
    pub(crate) fn lease_namespaces(&self) -> BTreeSet<String> {
        let programs = programs(&self.pod);
        let named = programs.iter().filter_map(|it| it.flag("leader-election-namespace"));
        named.filter(|name| !name.contains('$')).map(Into::into).chain([self.source.namespace()]).collect()
    }

    /// As the roles of their leases.
    pub(crate) fn sidecars(&self) -> Vec<&'static str> {
        programs(&self.pod).iter().filter_map(role_of).collect()
    }

    pub(crate) fn takes_leases(&self) -> bool {
        programs(&self.pod).iter().filter(|it| role_of(it).is_some()).all(takes_a_lease)
    }

    /// Whoever was told to stop it for the upgrade would do so again.
    pub(crate) fn reminder(&self) -> Option<String> {
        let manager = &self.manager.as_ref()?.name;
        Some(format!(
            "if it is stopped in {manager} too, start it there, or the next update leaves no controller"
        ))
    }

    pub(crate) fn blockers(&self) -> Vec<Remark> {
        let mut texts = Vec::new();
        if let Some(Manager { name, reconciles: true, advice }) =
            self.manager.as_ref().filter(|_| !self.is_stopped)
        {
            texts.push(format!("{name} manages it, and would start it again. {advice}"));
        }
        for sidecar in programs(&self.pod).iter().filter(|it| role_of(it).is_some() && !self.is_stopped) {
            if !takes_a_lease(sidecar) {
                texts.push(format!(
                    "its {} takes no lease, so Hawser would act beside it. Give it --leader-election before you install Hawser",
                    sidecar.container.name
                ));
            }
        }
        texts.into_iter().map(|text| Remark::new(&self.workload, text)).collect()
    }

    pub(crate) fn warnings(&self, driver: &Driver) -> Vec<Remark> {
        let mut texts = Vec::new();
        if let Some(Manager { name, reconciles: false, advice }) = &self.manager {
            texts.push(format!("{name} manages it. {advice}"));
        }
        for (position, program) in programs(&self.pod).iter().enumerate() {
            let name = &program.container.name;
            match role_of(program) {
                Some(role) => texts.extend(differences(program, role, driver)),
                None if position != self.position && !is_escort(program) && self.replaced.contains(name) => {
                    texts.push(format!(
                        "its {name} needs the vendor's driver and stops with it. Hawser does not do its work"
                    ));
                }
                None => {}
            }
        }
        texts.into_iter().map(|text| Remark::new(&self.workload, text)).collect()
    }

    fn matters(&self) -> bool {
        !self.is_stopped || self.record.is_some()
    }
}

pub(crate) fn has_a_sidecar(pod: &PodSpec) -> bool {
    programs(pod).iter().any(|program| role_of(program).is_some())
}

fn is_escort(program: &Invocation<'_>) -> bool {
    ESCORTS.iter().any(|word| program.container.name.contains(word) || program.image().contains(word))
}

fn takes_a_lease(sidecar: &Invocation<'_>) -> bool {
    sidecar.is_on("leader-election") || sidecar.is_on("enable-leader-election")
}

fn programs(pod: &PodSpec) -> Vec<Invocation<'_>> {
    pod.containers.iter().map(|container| Invocation::of(container, pod)).collect()
}

/// Mirrors and distributions rename the images, but keep the ends of the names.
fn role_of(program: &Invocation<'_>) -> Option<&'static str> {
    SIDECARS.into_iter().find(|role| {
        let is_its =
            |name: &str| ["csi", "external"].iter().any(|kind| name.ends_with(&format!("{kind}-{role}")));
        is_its(program.image()) || is_its(&program.container.name)
    })
}

fn socket_volumes<'a>(program: &Invocation<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    program
        .volumes()
        .filter(|volume| volume.empty_dir.is_some() && !volume.name.contains("log"))
        .map(|volume| volume.name.as_str())
}

/// How Hawser differs from a sidecar with these flags.
fn differences(sidecar: &Invocation<'_>, role: &str, driver: &Driver) -> Vec<String> {
    let (name, mut texts) = (&sidecar.container.name, Vec::new());
    for (flag, usual) in [("volume-name-prefix", "pvc"), ("snapshot-name-prefix", "snapshot")] {
        texts.extend(sidecar.flag(flag).filter(|prefix| *prefix != usual).map(|prefix| {
            format!(
                "its {name} has --{flag}={prefix}, but Hawser's names begin with {usual}, \
                and it adopts no half-made one under another. Upgrade while none is \
                being made"
            )
        }));
    }
    let default = sidecar.flag("default-fstype").filter(|_| role == PROVISIONER);
    if let Some(default) = default.filter(|default| *default != driver.default_fs_type.unwrap_or("ext4")) {
        texts.push(format!("its {name} has --default-fstype={default}. Give each class csi.storage.k8s.io/fstype to keep that"));
    }
    if sidecar.is_on("enable-capacity") {
        texts.push(format!(
            "its {name} publishes storage capacity, and Hawser does not. Set \
            storageCapacity to false in the CSIDriver, or no new pod is scheduled"
        ));
    }
    if sidecar.is_on("enable-volume-group-snapshots") {
        texts.push(format!(
            "its {name} has --enable-volume-group-snapshots, but Hawser serves no VolumeGroupSnapshots"
        ));
    }
    let gates = sidecar.all_of("feature-gates").join(",").to_lowercase();
    let lacking =
        LACKING_GATES.iter().filter(|(gate, _)| gates.contains(&format!("{}=true", gate.to_lowercase())));
    texts.extend(lacking.map(|(gate, text)| format!("its {name} has the feature {gate}, but {text}")));
    texts
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Form, Setting};

    const DRIVER: Driver = Driver {
        name: "disk.example.com",
        default_fs_type: Some("ext4"),
        has_topology: true,
        takes_secrets: false,
    };
    pub(crate) const VENDOR: Vendor = Vendor {
        provider: "example",
        containers: &["disk-plugin"],
        images: &["disk-csi"],
        usual_driver: DRIVER.name,
        settings: &[
            Setting::Flag("extra-tags", "extraTags", Form::Pairs),
            Setting::Flag("zones", "zones", Form::List),
            Setting::Flag("topology", "withTopology", Form::Switch),
            Setting::Variable("CLOUD_REGION", "region"),
            Setting::SecretVariable { name: "CLOUD_KEY", secret: "credentials.name", key: "credentials.key" },
            Setting::File { flag: "config", variable: "", usual: "", source: "configSecret", host_path: "" },
            Setting::Lacking("magic", "Hawser does no magic"),
        ],
        needless_flags: &["batching"],
        shared_variables: &["CLOUD_"],
        identifies_by_service_account: true,
        configured_under: None,
    };

    fn container(name: &str, image: &str, args: &[&str]) -> Value {
        json!({"name": name, "image": image, "args": args, "volumeMounts": [{"name": "socket", "mountPath": "/csi"}]})
    }

    pub(crate) fn workload(name: &str, replicas: u64, mut containers: Vec<Value>) -> Workload {
        containers.push(container("csi-attacher", "mirror/attacher", &["--leader-election"]));
        let volumes = json!([{"name": "socket", "emptyDir": {}}, {"name": "config", "secret": {"secretName": "cloud"}}]);
        let pod = json!({"serviceAccountName": "disk", "containers": containers, "volumes": volumes});
        let spec = json!({"replicas": replicas, "template": {"spec": pod}});
        Workload::from_manifest(json!({"metadata": {"namespace": "storage", "name": name}, "spec": spec}))
            .unwrap()
    }

    fn find(workloads: impl IntoIterator<Item = Workload>) -> Result<Option<VendorController>> {
        VendorController::find(&Workloads(workloads.into_iter().collect()), &VENDOR, DRIVER.name)
    }

    #[test]
    fn only_what_needs_the_driver_is_replaced_and_each_difference_is_named() {
        let flags = [
            "--volume-name-prefix=prod",
            "--default-fstype=xfs",
            "--feature-gates=A=true,CrossNamespaceVolumeDataSource=true",
        ];
        let containers = vec![
            container("probe", "a/livenessprobe:v2", &[]),
            container("renamed", "a/disk-csi:v1", &[]),
            container("p", "a/csi-provisioner:v5", &flags),
            container("modifier", "a/modifier", &[]),
            json!({"name": "syncer", "image": "a/syncer"}),
        ];
        let found = find([workload("csi", 2, containers)]).unwrap().unwrap();
        assert_eq!(found.replaced, ["probe", "renamed", "p", "modifier", "csi-attacher"]);
        assert_eq!(
            (found.kept.as_slice(), found.image.as_str()),
            (&["syncer".to_owned()][..], "a/disk-csi:v1")
        );
        let [blocker] = &found.blockers()[..] else { panic!("{:?}", found.blockers()) };
        assert!(blocker.text.starts_with("its p takes no lease"));
        let warnings = found.warnings(&DRIVER);
        assert_eq!(warnings.len(), 4, "{warnings:?}");
        for (warning, word) in
            warnings.iter().zip(["prefix=prod", "fstype=xfs", "another namespace", "its modifier"])
        {
            assert!(warning.text.contains(word), "{warning:?}");
        }
    }

    #[test]
    fn another_drivers_controller_and_a_stopped_copy_are_passed_over_but_two_that_run_are_refused() {
        let of = |name, replicas, args: &[&str]| {
            workload(name, replicas, vec![container("disk-plugin", "any", args)])
        };
        let others = || [of("other", 1, &["--drivername=other.example.com"]), of("old", 0, &[])];
        let found = find(others().into_iter().chain([of("live", 1, &[])])).unwrap().unwrap();
        assert_eq!(found.workload, "deployment/storage/live");
        assert!(find(others()).unwrap().unwrap().is_stopped);
        assert!(find([of("a", 1, &[]), of("b", 1, &[])]).unwrap_err().to_string().contains("each look like"));
    }
}
