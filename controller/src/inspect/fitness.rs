//! Whether Hawser can serve all that a cluster has of one driver.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use hawser_provider::{Concern, SecretName};
use serde::Serialize;

use super::{Inspector, Lens, pods};
use crate::{
    jobs::{
        Outlook,
        provision::{parameters::Parameters, rehearse},
        snapshot,
    },
    names,
    objects::{Class, Key, Object, PersistentVolume, SecretRef},
    problem::{Problem, Retry},
};

const READS_AT_ONCE: usize = 8;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Fitness {
    /// How many were checked.
    pub classes: usize,
    pub volumes: usize,
    pub blockers: Vec<Remark>,
    pub warnings: Vec<Remark>,
    pub drain: Vec<Drain>,
    /// Those that the controller would read.
    #[serde(skip)]
    pub secrets: Vec<SecretName>,
    /// A class names a Secret in each claim's own namespace.
    #[serde(skip)]
    pub has_templated_secrets: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remark {
    pub object: String,
    /// The cause, and what to do.
    pub text: String,
}

impl Remark {
    pub fn new(object: impl ToString, text: impl ToString) -> Self {
        Self { object: object.to_string(), text: text.to_string() }
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Drain {
    pub pod: String,
    pub node: String,
    pub volume: String,
    pub text: String,
}

impl Inspector {
    pub async fn fitness(&self, driver: &str) -> Fitness {
        let Some(lens) = self.lens(driver) else { return Fitness::default() };
        let mut check = Check { lens, fitness: Fitness::default(), secrets: BTreeMap::new() };
        // Without it, every class is taken at its word.
        lens.reaches_the_cloud();
        check.classes();
        check.copies();
        check.volumes().await;
        check.secrets().await;
        check.waiting_work();
        check.fitness
    }
}

struct Check<'a> {
    lens: Lens<'a>,
    fitness: Fitness,
    /// Each with the first object that names it.
    secrets: BTreeMap<SecretRef, String>,
}

impl Check<'_> {
    fn classes(&mut self) {
        let (view, cluster_id) = (self.lens.view, &self.lens.inspector.cluster_id);
        let ours =
            Vec::from_iter(view.cache.classes.values().filter(|class| view.answers_to(&class.provisioner)));
        for class in &ours {
            self.judge(&***class, rehearse(view, class, "", cluster_id));
            if let Ok(parameters) = Parameters::parse(&class.parameters) {
                self.note_secrets(&***class, parameters.fixed_controller_secrets());
                self.fitness.has_templated_secrets |= parameters.has_templated_controller_secret();
            }
        }
        let tunings = view.cache.attributes_classes.values().filter(|it| it.driver_name == view.driver.name);
        for tuning in tunings {
            let trials = ours.iter().map(|class| rehearse(view, class, tuning.name(), cluster_id));
            // It may be meant for a type that no class makes, so only a warning is due.
            match trials.min_by_key(Result::is_err) {
                Some(Err(problem)) => self.fitness.warnings.push(Remark::new(tuning.subject(), problem)),
                fitting => self.judge(&**tuning, fitting.unwrap_or(Ok(Vec::new()))),
            }
        }
        if let Some(retired) = view.provider.retired_plugin() {
            let text = format!("Hawser does not serve {}. {}", retired.plugin, retired.advice);
            let is_retired = |class: &&std::sync::Arc<Class>| class.provisioner == retired.plugin;
            let classes = view.classes.values().filter(is_retired).map(|class| class.subject());
            let volumes = view.volumes.values().filter(|pv| pv.is_of(retired)).map(|pv| pv.subject());
            self.fitness.warnings.extend(classes.chain(volumes).map(|object| Remark::new(object, &text)));
        }
    }

    fn copies(&mut self) {
        let (lens, view) = (self.lens, self.lens.view);
        let any_disk = lens.volumes().find_map(|pv| Some(view.disk_of(pv).ok()?.0));
        for class in view.cache.snapshot_classes.values().filter(|class| class.driver == view.driver.name) {
            self.judge(
                &**class,
                snapshot::rehearse(view, class.name(), any_disk.as_ref(), &lens.inspector.cluster_id),
            );
        }
        for content in view.cache.contents.values().filter(|content| content.spec.driver == view.driver.name)
        {
            self.note_secrets(&**content, content.metadata.secret(names::SNAPSHOT_SECRET));
            let readable = |handle| view.snapshot_rules()?.snapshot_id(handle).map_err(Problem::from);
            let problem = match content.handle().map(readable) {
                _ if content.is_in_a_group() => Problem::Unsupported("group snapshots".into()),
                Some(Err(problem)) => problem,
                _ => continue,
            };
            self.fitness.blockers.push(Remark::new(content.subject(), problem));
        }
    }

    async fn volumes(&mut self) {
        let (lens, view) = (self.lens, self.lens.view);
        let mut sound = Vec::new();
        for pv in lens.volumes() {
            self.fitness.volumes += 1;
            self.note_secrets(&**pv, pv.controller_secrets());
            let checked = view.disk_of(pv).and_then(|(disk, volume)| {
                view.provider.attach_rules().map_or(Ok(()), |rules| rules.check(&volume))?;
                Ok((pv, disk, volume))
            });
            match checked {
                Ok(checked) => sound.push(checked),
                Err(problem) => self.fitness.blockers.push(Remark::new(pv.subject(), problem)),
            }
        }

        let sightings =
            lens.survey(sound.iter().map(|(pv, disk, _)| (lens.secret_of(pv), disk.clone()))).await;
        (lens.inspector.progress)("Checking each disk");
        let examine = async |position: usize| {
            let (pv, disk, volume) = &sound[position];
            let mut concerns = (lens.seat.outline.concerns)(volume);
            match sightings.get(disk) {
                Some(None) => concerns.push(Concern::Blocker(Problem::DiskGone(disk.clone()).to_string())),
                Some(Some(_)) => {
                    if let Some(cloud) = lens.cloud(lens.secret_of(pv).as_ref()).await {
                        concerns.extend(lens.known(cloud.concerns(disk, volume).await).unwrap_or_default());
                    }
                }
                None => {}
            }
            (*pv, concerns)
        };
        let examined = stream::iter(0..sound.len()).map(examine).buffered(READS_AT_ONCE);
        for (pv, concerns) in examined.collect::<Vec<_>>().await {
            for concern in concerns {
                match concern {
                    Concern::Blocker(text) => self.fitness.blockers.push(Remark::new(pv.subject(), text)),
                    Concern::Warning(text) => self.fitness.warnings.push(Remark::new(pv.subject(), text)),
                    Concern::Drain(text) => self.drain(pv, text).await,
                }
            }
        }
    }

    async fn drain(&mut self, pv: &PersistentVolume, text: String) {
        let users = match self.lens.view.claim_of(pv) {
            Some(claim) => self.lens.inspector.pods_using(&claim.metadata.key()).await,
            None => Vec::new(),
        };
        let placed = Vec::from_iter(users.iter().filter_map(|pod| {
            let (node, volume) = (pods::node_of(pod)?.into(), pv.name().into());
            Some(Drain { pod: pods::key_of(pod).to_string(), node, volume, text: text.clone() })
        }));
        if placed.is_empty() {
            self.fitness.warnings.push(Remark::new(pv.subject(), text));
        }
        self.fitness.drain.extend(placed);
    }

    async fn secrets(&mut self) {
        let lens = self.lens;
        for (secret, user) in std::mem::take(&mut self.secrets) {
            let key = Key::new(&secret.namespace, &secret.name);
            let flaw = match lens.secrets(&secret).await {
                Ok(_) if lens.seat.unconnected.is_some() => None,
                Ok(secrets) => {
                    lens.view.provider.account(&secrets).err().map(|error| format!("cannot be used: {error}"))
                }
                Err(Problem::SecretUnreadable { is_missing: true, .. }) => Some("does not exist".into()),
                Err(problem) => {
                    lens.inspector.miss(problem.to_string());
                    None
                }
            };
            let blocker =
                flaw.map(|flaw| Remark::new(user, format!("its Secret {key} {flaw}. Mend that first")));
            self.fitness.blockers.extend(blocker);
            self.fitness
                .secrets
                .push(SecretName { namespace: key.namespace.to_string(), name: key.name.to_string() });
        }
    }

    /// What the vendor's controller has yet to do, and Hawser would refuse.
    fn waiting_work(&mut self) {
        let mut told = BTreeSet::new();
        for Outlook { subject, problem, .. } in Outlook::all(self.lens.view, &self.lens.inspector.cluster_id)
        {
            if let Some(problem @ (Problem::Unsupported(_) | Problem::NewerRecord { .. })) = problem
                && told.insert(subject.to_string())
            {
                self.fitness.warnings.push(Remark::new(subject, problem));
            }
        }
    }

    fn judge(&mut self, class: &impl Object, outcome: Result<Vec<String>, Problem>) {
        let Fitness { classes, blockers, warnings, .. } = &mut self.fitness;
        *classes += 1;
        let remark = |text: String| Remark::new(class.subject(), text);
        match outcome {
            Ok(tolerated) => warnings.extend(tolerated.into_iter().map(remark)),
            Err(Problem::BadClass { cause, .. }) => {
                blockers
                    .push(remark(format!("{cause}. Replace the class, or delete it if nothing needs it")));
            }
            Err(problem) if problem.retry() == Retry::Rarely => blockers.push(remark(problem.to_string())),
            Err(problem) => warnings.push(remark(format!("it could not be checked: {problem}"))),
        }
    }

    fn note_secrets(&mut self, user: &impl Object, secrets: impl IntoIterator<Item = SecretRef>) {
        for secret in secrets.into_iter().filter(|_| self.lens.view.driver.takes_secrets) {
            self.secrets.entry(secret).or_insert_with(|| user.subject().to_string());
        }
    }
}
