//! What every workload is given.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use hawser_local_cluster::Programs;
use hawser_local_cluster::rig::Cloud;
use tokio::time::Instant;

use crate::contender::{ClientLimit, Contender};
use crate::peer::Peer;
use crate::report::{Figure, Trial};

/// One run of a workload, on a stage of its own.
pub(crate) trait Measure: AsyncFn(&Bench, Contender<'_>) -> Result<Vec<Figure>> {}

impl<F: AsyncFn(&Bench, Contender<'_>) -> Result<Vec<Figure>>> Measure for F {}

pub(crate) struct Bench {
    pub(crate) programs: Programs,
    pub(crate) hawser: PathBuf,
    pub(crate) peers: Vec<Peer>,
    /// In percent of each workload's full size.
    pub(crate) size: u8,
    pub(crate) began: Instant,
}

impl Bench {
    /// A workload's count, as `--size` reduces it.
    pub(crate) fn sized(&self, full: usize) -> usize {
        (full * usize::from(self.size)).div_ceil(100)
    }

    pub(crate) fn progress(&self, news: impl Display) {
        let seconds = self.began.elapsed().as_secs();
        eprintln!("{:>3}:{:02}  {news}", seconds / 60, seconds % 60);
    }

    pub(crate) fn has_peer<C: Cloud>(&self) -> bool {
        self.peers_on::<C>().next().is_some()
    }

    /// Measures Hawser alone.
    pub(crate) async fn alone<C: Cloud>(&self, measure: impl Measure) -> Result<Vec<Trial>> {
        self.each::<C>(&[], measure).await
    }

    /// Measures Hawser, and then each of the cloud's peers under each of `limits`.
    pub(crate) async fn each<C: Cloud>(
        &self,
        limits: &[ClientLimit],
        measure: impl Measure,
    ) -> Result<Vec<Trial>> {
        let mut trials = Vec::new();
        for contender in self.contenders::<C>(limits) {
            trials.push(self.trial::<C>(contender, &measure).await?);
        }
        Ok(trials)
    }

    /// Measures Hawser and the cloud's peers all at once, or nobody if it has none. Only for a workload that
    /// mostly waits, and so is also far below any client's rate limit.
    pub(crate) async fn side_by_side<C: Cloud>(&self, measure: impl Measure) -> Result<Vec<Trial>> {
        if !self.has_peer::<C>() {
            return Ok(Vec::new());
        }
        let contenders = self.contenders::<C>(&[ClientLimit::Chart]).into_iter();
        try_join_all(contenders.map(|contender| self.trial::<C>(contender, &measure))).await
    }

    pub(crate) fn peers_on<C: Cloud>(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter().filter(|peer| peer.provider() == C::PROVIDER)
    }

    fn contenders<C: Cloud>(&self, limits: &[ClientLimit]) -> Vec<Contender<'_>> {
        let mut contenders = vec![Contender::Hawser(&self.hawser)];
        for peer in self.peers_on::<C>() {
            contenders.extend(limits.iter().map(|&limit| Contender::Peer(peer, limit)));
        }
        contenders
    }

    async fn trial<C: Cloud>(&self, contender: Contender<'_>, measure: &impl Measure) -> Result<Trial> {
        let title = format!("{contender} on {}", C::NAME);
        self.progress(format_args!("  {title}"));
        let figures = measure(self, contender).await.context(title)?;
        Ok(Trial { cloud: C::NAME.into(), contender: contender.to_string(), role: contender.role(), figures })
    }
}
