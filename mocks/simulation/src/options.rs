//! The features that are off by default, and which of them a run turns on.

use std::time::Duration;

use hawser_controller::Settings;

use crate::dice::Dice;

/// The label that would be the tag of a disk's owner.
pub(crate) const OWNER: &str = "owner";
pub(crate) const COPIED_LABELS: [&str; 2] = ["team", "cost"];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    /// How many nodes it may have in hand.
    pub(crate) failover: Option<usize>,
    pub(crate) holds_detaches: bool,
    pub(crate) holding_period: Option<Duration>,
    /// Otherwise it is the controller's.
    pub(crate) period_is_on_class: bool,
    pub(crate) copies_labels: bool,
}

impl Options {
    /// Half the runs have none.
    pub(crate) fn pick(mut dice: Dice) -> Self {
        if dice.chance(0.5) {
            return Self::default();
        }
        let has_outages = dice.chance(0.6);
        let failover = (has_outages && dice.chance(0.8)).then(|| dice.one_of([1, 1, 2]));
        Self {
            failover,
            holds_detaches: has_outages && (failover.is_none() || dice.chance(0.6)),
            holding_period: dice.chance(0.5).then(|| Duration::from_secs(dice.one_of([5, 20, 60]))),
            period_is_on_class: dice.chance(0.5),
            copies_labels: dice.chance(0.5),
        }
    }

    pub(crate) fn has_outages(self) -> bool {
        self.failover.is_some() || self.holds_detaches
    }

    pub(crate) fn are_any_on(self) -> bool {
        self.has_outages() || self.holding_period.is_some() || self.copies_labels
    }

    pub(crate) fn period_of_classes(self) -> Option<Duration> {
        self.holding_period.filter(|_| self.period_is_on_class)
    }

    pub(crate) fn settings(self) -> Settings {
        let mut settings = Settings::default();
        if let Some(most) = self.failover {
            (settings.failover, settings.failover_max_nodes) = (true, most);
        }
        settings.hold_forced_detach = self.holds_detaches;
        settings.hold_for = self.holding_period.filter(|_| !self.period_is_on_class).unwrap_or_default();
        if self.copies_labels {
            // The binary refuses to start with the owner's on the list. The job must not rely on that.
            settings.copied_labels = COPIED_LABELS.into_iter().chain([OWNER]).map(Into::into).collect();
        }
        settings
    }
}
