//! Starting tasks, finding them again, and learning how they ended.

use std::{collections::BTreeMap, time::Duration};

use hawser_provider::{Call, Error, ErrorClass, Operation, OperationState};
use tokio::time::Instant;

use super::Cns;
use crate::{
    ids::excerpt,
    vcenter::{Outcome, Ref, VCenter, Xml, is_object_id, methods::Method},
};

const MARK: &str = "hawser-";
/// To forget a task only costs a more cautious look at vCenter.
const MEMORY: Duration = Duration::from_hours(2);

/// What a task is for. Each has a volume's ID, or the name of what is to be made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Create(String),
    Register(String),
    Attach(String, Ref),
    Detach(String, Ref),
    Extend(String),
    Delete(String),
    Snapshot(String),
    DeleteSnapshot(String),
}

impl Purpose {
    /// The word that such a task's description holds, and its subject.
    fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Create(subject) | Self::Register(subject) => ("createvolume", subject),
            Self::Attach(subject, _) => ("attachvolume", subject),
            Self::Detach(subject, _) => ("detachvolume", subject),
            Self::Extend(subject) => ("extendvolume", subject),
            Self::Delete(subject) => ("deletevolume", subject),
            Self::Snapshot(subject) => ("createsnapshot", subject),
            Self::DeleteSnapshot(subject) => ("deletesnapshot", subject),
        }
    }

    /// The request's operation ID, which any replica can work out again.
    fn mark(&self) -> String {
        let (word, subject) = self.parts();
        format!("{MARK}{word}-{subject}")
    }

    fn vm(&self) -> Option<&Ref> {
        match self {
            Self::Attach(_, vm) | Self::Detach(_, vm) => Some(vm),
            _ => None,
        }
    }
}

/// An [`Operation`], as `task-12 vm-7@host` or `task-12@host`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Task {
    id: String,
    vm: Option<String>,
    host: String,
}

impl Task {
    fn new(id: String, vcenter: &VCenter, purpose: &Purpose) -> Self {
        Self { id, vm: purpose.vm().map(|vm| vm.id.clone()), host: vcenter.host().into() }
    }

    fn parse(operation: &Operation) -> Option<Self> {
        let (objects, host) = operation.as_str().split_once('@')?;
        let (id, vm) = objects.split_once(' ').map_or((objects, None), |(id, vm)| (id, Some(vm)));
        (is_object_id(id) && vm.is_none_or(is_object_id)).then(|| Self {
            id: id.into(),
            vm: vm.map(Into::into),
            host: host.into(),
        })
    }

    fn operation(&self) -> Operation {
        let vm = self.vm.as_ref().map(|vm| format!(" {vm}")).unwrap_or_default();
        Operation::new(format!("{}{vm}@{}", self.id, self.host))
    }
}

/// What this process has lately done.
#[derive(Default)]
pub(super) struct Journal {
    /// For each purpose, the task of the last request, if that was answered.
    started: BTreeMap<Purpose, (Task, Instant)>,
    deleted: BTreeMap<String, Instant>,
}

impl Journal {
    pub(super) fn has_deleted(&self, volume: &str) -> bool {
        self.deleted.contains_key(volume)
    }

    pub(super) fn forget(&mut self, purpose: &Purpose) {
        self.started.remove(purpose);
    }

    pub(super) fn last(&self, purpose: &Purpose) -> Option<Operation> {
        self.started.get(purpose).map(|(task, _)| task.operation())
    }

    fn note(&mut self, purpose: Purpose, task: Task) {
        self.started.retain(|_, (_, at)| at.elapsed() < MEMORY);
        self.deleted.retain(|_, at| at.elapsed() < MEMORY);
        self.started.insert(purpose, (task, Instant::now()));
    }

    fn purpose_of(&self, host: &str, id: &str) -> Option<&Purpose> {
        self.started
            .iter()
            .find(|(_, (task, _))| task.id == id && task.host == host)
            .map(|(purpose, _)| purpose)
    }
}

/// Whether vCenter is at work for a purpose.
pub(super) enum Running {
    Surely(Operation),
    /// A task of that kind is running, and nothing says what for.
    Perhaps(Operation),
    No,
}

impl Running {
    pub(super) fn operation(self) -> Option<Operation> {
        match self {
            Self::Surely(operation) | Self::Perhaps(operation) => Some(operation),
            Self::No => None,
        }
    }
}

impl Cns {
    pub(super) async fn start(
        &self,
        call: Call<'_>,
        vcenter: &VCenter,
        method: &Method,
        purpose: Purpose,
        arguments: Xml,
    ) -> Result<Operation, Error> {
        self.journal.lock().forget(&purpose);
        let task =
            Task::new(vcenter.start(call, method, &purpose.mark(), arguments).await?, vcenter, &purpose);
        let operation = task.operation();
        self.journal.lock().note(purpose, task);
        Ok(operation)
    }

    /// Needs no stored handle. A task does not show its arguments, so it is known by the journal or by its mark.
    /// Where vCenter shows no marks, any of the right kind might be the one whose reply was lost.
    pub(super) async fn running(
        &self,
        call: Call<'_>,
        vcenter: &VCenter,
        purpose: &Purpose,
    ) -> Result<Running, Error> {
        let (tasks, mark) = (vcenter.recent_tasks(call).await?, purpose.mark());
        let journal = self.journal.lock();
        let (word, _) = purpose.parts();
        let shows_marks = tasks.iter().any(|task| task.activation.contains(&format!("{MARK}{word}")));
        let is_in_doubt = !shows_marks && !journal.started.contains_key(purpose);
        let mut running = Running::No;
        for task in tasks.into_iter().filter(|task| task.is_running) {
            let known = journal.purpose_of(vcenter.host(), &task.id);
            let other_vm =
                task.entity.zip(purpose.vm()).is_some_and(|(own, vm)| own.kind == vm.kind && own != *vm);
            let operation = Task::new(task.id, vcenter, purpose).operation();
            if known == Some(purpose) || (task.activation.contains(&mark) && !other_vm) {
                return Ok(Running::Surely(operation));
            }
            if is_in_doubt && known.is_none() && !other_vm && task.description.contains(word) {
                running = Running::Perhaps(operation);
            }
        }
        Ok(running)
    }

    /// A handle that names no task of any vCenter is as good as one that is forgotten: reads decide.
    pub(super) async fn states(&self, call: Call<'_>, operations: &[Operation]) -> Vec<OperationState> {
        let tasks = Vec::from_iter(operations.iter().map(Task::parse));
        let mut states = vec![OperationState::Done; tasks.len()];
        for vcenter in &self.vcenters {
            let numbered = tasks.iter().enumerate().filter_map(|(index, task)| Some((index, task.as_ref()?)));
            let own = Vec::from_iter(numbered.filter(|(_, task)| task.host == vcenter.host()));
            let outcomes =
                vcenter.outcomes(call, &Vec::from_iter(own.iter().map(|(_, task)| task.id.as_str()))).await;
            for (index, task) in own {
                states[index] = match outcomes.as_ref().map(|outcomes| outcomes.get(&task.id)) {
                    Err(error) | Ok(Some(Outcome::Unknown(error))) => OperationState::Unknown(error.clone()),
                    Ok(Some(Outcome::Running)) => OperationState::Running,
                    Ok(Some(Outcome::Failed(error))) => {
                        OperationState::Failed(explain(call, vcenter, task, error.clone()).await)
                    }
                    Ok(Some(Outcome::Succeeded)) => {
                        self.note_success(task).await;
                        OperationState::Done
                    }
                    Ok(None) => OperationState::Done,
                };
            }
        }
        states
    }

    /// It goes by the journal, since a tenant can edit a stored handle.
    async fn note_success(&self, task: &Task) {
        let purpose = self.journal.lock().purpose_of(&task.host, &task.id).cloned();
        if let Some(Purpose::Delete(volume)) = purpose {
            self.note_deleted(&volume).await;
        }
    }

    pub(super) async fn note_deleted(&self, volume: &str) {
        if self.journal.lock().deleted.insert(volume.into(), Instant::now()).is_some() {
            return;
        }
        let mut removal = self.paths.forget(volume).await;
        if self.vcenters.len() > 1 {
            removal = removal.and(self.records.remove_home(volume).await);
        }
        if let Err(error) = removal {
            tracing::warn!(%volume, %error, "leaving a deleted volume's record to the vendor's syncer");
        }
    }
}

async fn explain(call: Call<'_>, vcenter: &VCenter, task: &Task, error: Error) -> Error {
    // It is the catalogue's word, which proves nothing about the disk. The next attempt looks afresh.
    if error.class == ErrorClass::NotFound {
        return Error { class: ErrorClass::Conflict, ..error };
    }
    let is_vague = matches!(error.class, ErrorClass::Unavailable | ErrorClass::Invalid);
    let Some(vm) = task.vm.as_ref().filter(|_| is_vague) else { return error };
    match vcenter.snapshots_of_vm(call, &Ref::new("VirtualMachine", vm)).await {
        Ok(names) if !names.is_empty() => {
            let names = names.join(", ");
            let cause =
                format!("VM {vm} has the snapshot {:?}, which holds its disks: {error}", excerpt(&names));
            Error::new(ErrorClass::Conflict, cause)
                .advise("Remove the VM's snapshot, and Hawser goes on by itself. It never deletes one")
        }
        _ => error,
    }
}
