//! Throttling policies, and what a reply says of them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::config::Rates;
use super::model::key;
use super::request::Input;
use crate::bucket::{Buckets, Rate};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Policy {
    SignIn,
    ReadDisk,
    WriteDisk,
    GetVm,
    UpdateVm,
    GetScaleSetVm,
    UpdateScaleSetVm,
    List,
    Poll,
    ReadStorage,
    ListStorage,
    WriteStorage,
}

impl Policy {
    /// Its name, then its rates for one resource and for the subscription.
    fn limits(self, rates: &Rates) -> (&'static str, Option<Rate>, Option<Rate>) {
        match self {
            Self::SignIn => ("", None, None),
            Self::ReadDisk => ("GetDisk", None, Some(rates.read_disk)),
            Self::WriteDisk => ("CreateUpdateDisks", None, Some(rates.write_disk)),
            Self::GetVm => ("LowCostGet", Some(rates.get_per_vm), Some(rates.get_vm)),
            Self::UpdateVm => ("UpdateVM", Some(rates.update_per_vm), Some(rates.update_vm)),
            Self::GetScaleSetVm => ("GetVMScaleSetVM", Some(rates.get_per_vm), Some(rates.get_scale_set_vm)),
            Self::UpdateScaleSetVm => {
                ("UpdateVMScaleSetVM", Some(rates.update_per_vm), Some(rates.update_vm))
            }
            Self::List => ("HighCostGet", None, Some(rates.list)),
            Self::Poll => ("GetOperation", Some(rates.poll_per_operation), Some(rates.poll)),
            Self::ReadStorage => ("StorageRead", None, Some(Rate::new(800, 800.0 / 300.0))),
            Self::ListStorage => ("StorageList", None, Some(Rate::new(100, 100.0 / 300.0))),
            Self::WriteStorage => ("StorageWrite", None, Some(Rate::new(1200, 1200.0 / 3600.0))),
        }
    }
}

#[derive(Default)]
pub(super) struct Throttle {
    buckets: Buckets,
    /// When each bucket will be full again, in seconds, from which the headers' figures follow.
    full_at: BTreeMap<String, f64>,
}

#[derive(Default)]
pub(super) struct Verdict {
    /// The entries of `x-ms-ratelimit-remaining-resource`.
    pub(super) remaining: Vec<String>,
    pub(super) refusal: Option<Refusal>,
}

pub(super) struct Refusal {
    pub(super) policy: String,
    pub(super) allowed: u32,
    pub(super) retry_after: Duration,
}

impl Throttle {
    pub(super) fn admit(&mut self, policy: Policy, rates: &Rates, input: &Input, now: Duration) -> Verdict {
        let (name, per_resource, per_subscription) = policy.limits(rates);
        let names = ["resourceGroupName", "vmName", "vmScaleSetName", "instanceId", "operationId"];
        let resource = key(&names.map(|name| input.text(name)).join("/"));
        let limits =
            [("Resource", resource.as_str(), per_resource), ("SubscriptionMaximum", "", per_subscription)];
        let mut verdict = Verdict::default();
        for (level, resource, rate) in limits {
            let Some(rate) = rate else { continue };
            let (policy, bucket) = (format!("{name}{level}"), format!("{name} {resource}"));
            let granted = self.buckets.take(bucket.clone(), rate, now);
            let (now, per_token) = (now.as_secs_f64(), 1.0 / rate.per_second.max(1e-6));
            let full_at = self.full_at.entry(bucket).or_default();
            *full_at = full_at.max(now) + if granted { per_token } else { 0.0 };
            let tokens = f64::from(rate.burst) - (*full_at - now) / per_token;
            if !name.starts_with("Storage") {
                verdict.remaining.push(format!("Microsoft.Compute/{policy};{}", (tokens + 1e-6) as u32));
            }
            if !granted {
                let retry_after = Duration::from_secs(((1.0 - tokens) * per_token).ceil().max(1.0) as u64);
                verdict.refusal = Some(Refusal { policy, allowed: rate.burst, retry_after });
                break;
            }
        }
        verdict
    }
}
