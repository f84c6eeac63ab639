//! What `why` should come to say of an object.

use anyhow::{Result, ensure};
use hawser_local_cluster::rig::Cloud;
use hawser_local_cluster::wait_for;

use crate::support::Cluster;
use crate::support::operator::Outcome;

#[derive(Debug)]
pub(super) struct Expectation {
    object: String,
    heading: &'static str,
    link: &'static str,
    cause: Vec<String>,
    next: String,
}

/// `link` is the marked one. The cause has all of its words, and the next step begins as given.
pub(super) fn blocked(object: &str, link: &'static str, cause: &[&str], next: &str) -> Expectation {
    let cause = cause.iter().map(ToString::to_string).collect();
    Expectation { object: object.into(), heading: "Blocked:", link, cause, next: next.into() }
}

pub(super) fn waiting(object: &str, link: &'static str, cause: &[&str], next: &str) -> Expectation {
    Expectation { heading: "Waiting:", ..blocked(object, link, cause, next) }
}

impl Expectation {
    /// By any of the chains, each of which is a table and then a verdict.
    pub(super) fn is_met_by(&self, outcome: &Outcome) -> bool {
        let after = |text: &str, start: &str| {
            Vec::from_iter(text.lines().filter_map(|line| Some(line.strip_prefix(start)?.trim().to_owned())))
        };
        let is_it = |chain: &str| {
            matches!(&after(chain, "=>")[..], [row] if row.starts_with(&format!("{} ", self.link)))
                && after(chain, self.heading).iter().any(|it| self.cause.iter().all(|word| it.contains(word)))
                && after(chain, "Next:").iter().any(|next| next.starts_with(&self.next))
        };
        outcome.code == Some(3) && outcome.stdout.split(" LINK ").any(is_it)
    }
}

impl<C: Cloud> Cluster<C> {
    /// Asks about each object until its expectation is met.
    pub(super) async fn wait_for_verdicts(
        &self,
        expectations: impl IntoIterator<Item = Expectation>,
    ) -> Result<()> {
        let mut left = Vec::from_iter(expectations);
        wait_for("why to say what is expected", async || {
            let (mut unmet, mut position) = (String::new(), 0);
            while let Some(expectation) = left.get(position) {
                let outcome = self.operator(&["why", &expectation.object])?.run().await?;
                if expectation.is_met_by(&outcome) {
                    eprintln!("$ hawser why {}\n{}", expectation.object, outcome.stdout);
                    left.remove(position);
                } else {
                    unmet += &format!("\n{expectation:?}, but {outcome}");
                    position += 1;
                }
            }
            ensure!(left.is_empty(), unmet);
            Ok(())
        })
        .await
    }
}
