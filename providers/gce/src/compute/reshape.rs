//! Growing, tuning and labelling a disk.

use google_cloud_compute_v1::model::{self, DisksResizeRequest, ZoneSetLabelsRequest};
use hawser_provider::{Action, Call, DiskId, Error, Operation, Reply, Size, TagChanges};
use http::Method;
use serde::Serialize;

use super::{
    Compute,
    actions::{RESIZE, SET_LABELS, UPDATE},
    disks::type_of,
    operations::pending,
};
use crate::{
    ids::{self, Resource},
    labels,
    plan::{self, BALANCED, EXTREME, HIGH_AVAILABILITY, ML, THROUGHPUT, Tuning},
};

impl Compute {
    /// Size and performance change together. Labels take a request of their own, so they wait for the next call.
    pub(super) async fn reshape(
        &self,
        call: Call<'_>,
        id: &DiskId,
        size: Option<Size>,
        tuning: &Tuning,
    ) -> Result<Reply, Error> {
        let gib = size.map(plan::gib).transpose()?;
        let at = self.locate_existing(call, id).await?;
        let site = &at.site;
        if let Some(running) = self.reshaping(call, &at).await? {
            return Ok(Reply::Pending(running));
        }
        let disk: model::Disk = self.get(call, &at).await?;
        tuning.check(type_of(&at, &disk)?)?;

        let update = difference(&disk, gib, tuning);
        match fields_of(&update)[..] {
            [] => {
                let added =
                    tuning.labels.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
                self.set_labels(call, &at, disk, &added).await
            }
            // A Persistent Disk takes no update.
            ["sizeGb"] => {
                let body = DisksResizeRequest::new().set_or_clear_size_gb(update.size_gb);
                self.post(call, RESIZE.at(&site.location), &at, "resize", body).await
            }
            ref fields => self.update_disk(call, &at, update, fields).await,
        }
    }

    pub(super) async fn relabel(
        &self,
        call: Call<'_>,
        id: &DiskId,
        changes: &TagChanges,
    ) -> Result<Reply, Error> {
        let at = self.locate_existing(call, id).await?;
        if let Some(running) = self.reshaping(call, &at).await? {
            return Ok(Reply::Pending(running));
        }
        self.set_labels(call, &at, self.get(call, &at).await?, changes).await
    }

    /// Asked before the disk is read, so that a change that ends meanwhile shows in the disk.
    async fn reshaping(&self, call: Call<'_>, at: &Resource) -> Result<Option<Operation>, Error> {
        let unfinished = self.unfinished(call, &at.site).await?;
        let running = unfinished.iter().find(|operation| may_reshape(operation, at));
        running.map(|running| pending(&at.site, running)).transpose()
    }

    async fn set_labels(
        &self,
        call: Call<'_>,
        at: &Resource,
        disk: model::Disk,
        changes: &TagChanges,
    ) -> Result<Reply, Error> {
        if changes.iter().all(|(key, value)| disk.labels.get(key) == value.as_ref()) {
            return Ok(Reply::AlreadySo);
        }
        // This replaces them all. The fingerprint keeps it from undoing what changed since the read.
        let mut body = ZoneSetLabelsRequest::new();
        (body.labels, body.label_fingerprint) = (disk.labels, disk.label_fingerprint);
        body.labels.retain(|key, _| !changes.contains_key(key));
        body.labels.extend(changes.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
        if body.labels.len() > labels::MOST {
            let (name, count) = (&at.name, body.labels.len());
            return Err(Error::invalid(format!(
                "disk {name} would have {count} labels; Compute Engine allows {}",
                labels::MOST
            )));
        }
        self.post(call, SET_LABELS.at(&at.site.location), at, "setLabels", body).await
    }

    /// A regional disk's requests have the same form as a zonal one's.
    async fn post(
        &self,
        call: Call<'_>,
        action: &Action,
        at: &Resource,
        verb: &str,
        body: impl Serialize,
    ) -> Result<Reply, Error> {
        let request = self.wire.request(Method::POST, &format!("{}/{verb}", at.path("disks")), &[]);
        pending(&at.site, &self.send(call, action, request.json(&body)).await?).map(Reply::Pending)
    }

    pub(super) async fn update_disk(
        &self,
        call: Call<'_>,
        at: &Resource,
        body: model::Disk,
        fields: &[&str],
    ) -> Result<Reply, Error> {
        let Resource { site, name } = at;
        let request =
            self.wire.request(Method::PATCH, &at.path("disks"), &[("updateMask", &fields.join(","))]);
        let request = request.json(&body.set_name(name));
        pending(site, &self.send(call, UPDATE.at(&site.location), request).await?).map(Reply::Pending)
    }
}

fn may_reshape(operation: &model::Operation, disk: &Resource) -> bool {
    let kind = operation.operation_type.as_deref().unwrap_or_default().to_ascii_lowercase();
    let target = operation.target_link.as_deref().and_then(|link| Resource::linked(link, "disks"));
    target.as_ref() == Some(disk) && ["resize", "update", "setlabels"].iter().any(|verb| kind.contains(verb))
}

/// Just the fields that have to change.
fn difference(disk: &model::Disk, gib: Option<i64>, tuning: &Tuning) -> model::Disk {
    let gib = gib.filter(|&gib| disk.size_gb < Some(gib));
    let mut update = gib.and_then(|gib| raised_performance(disk, gib)).unwrap_or_default();
    let changed = |wanted: Option<i64>, has| wanted.filter(|_| wanted != has);
    update.size_gb = gib;
    update.provisioned_iops = changed(tuning.iops.or(update.provisioned_iops), disk.provisioned_iops);
    update.provisioned_throughput =
        changed(tuning.throughput.or(update.provisioned_throughput), disk.provisioned_throughput);
    update
}

fn fields_of(update: &model::Disk) -> Vec<&'static str> {
    let fields = [
        ("sizeGb", update.size_gb),
        ("provisionedIops", update.provisioned_iops),
        ("provisionedThroughput", update.provisioned_throughput),
    ];
    fields.into_iter().filter_map(|(field, value)| value.and(Some(field))).collect()
}

/// A Hyperdisk's least performance grows with its size. This has the field to raise, if there is one.
fn raised_performance(disk: &model::Disk, gib: i64) -> Option<model::Disk> {
    let iops =
        |least: i64| (disk.provisioned_iops? < least).then(|| model::Disk::new().set_provisioned_iops(least));
    let throughput = |least: i64| {
        (disk.provisioned_throughput? < least).then(|| model::Disk::new().set_provisioned_throughput(least))
    };
    match ids::last_part(disk.r#type.as_deref()?) {
        BALANCED | HIGH_AVAILABILITY => iops((500 * gib).min(3000)),
        EXTREME => iops(2 * gib),
        ML => throughput((12 * gib + 99) / 100),
        THROUGHPUT => throughput((10 * gib + 1023) / 1024),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn performance_rises_only_to_the_new_minimum() {
        for (kind, has, gib, expected) in [
            (BALANCED, 2000, 5, Some(2500)),
            (HIGH_AVAILABILITY, 2000, 100, Some(3000)),
            (BALANCED, 3000, 100, None),
            ("hyperdisk-extreme", 3000, 2000, Some(4000)),
            (ML, 400, 4001, Some(481)),
            ("hyperdisk-throughput", 20, 3072, Some(30)),
            ("pd-extreme", 1, 2000, None),
        ] {
            let disk =
                model::Disk::new().set_type(kind).set_provisioned_iops(has).set_provisioned_throughput(has);
            let raised = raised_performance(&disk, gib)
                .and_then(|to| to.provisioned_iops.or(to.provisioned_throughput));
            assert_eq!(raised, expected, "{kind}");
        }
    }
}
