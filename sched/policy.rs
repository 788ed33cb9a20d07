//! The options that choose a policy.

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use model::policy::{Discipline, JobOrder, named};

fn one_of<T: Copy + Send + Sync + 'static>(all: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|(name, _)| *name)).try_map(|name| named(all, &name).ok_or("no such name"))
}

#[derive(clap::Args)]
pub struct PolicyChoice {
    /// What a job that does not fit means for the others [default: that of lsb.params, else backfill]
    #[arg(long, value_delimiter = ',', value_parser = one_of(&Discipline::NAMED))]
    policy: Vec<Discipline>,
    /// Under backfill, how many jobs that wait for the same hosts get a reservation [default: that of lsb.params, else 4]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=i64::from(Discipline::GREATEST_DEPTH)))]
    depth: Vec<u32>,
    /// Which jobs of one priority go first, in every queue [default: as configured, else arrival]
    #[arg(long, value_name = "ORDER", value_delimiter = ',', value_parser = one_of(&JobOrder::NAMED))]
    job_order: Vec<JobOrder>,
    /// The network: line:N, ring:N, mesh:XxY[xZ] or torus:XxY[xZ] [default: that of lsb.hosts]
    #[arg(long, value_name = "SPEC")]
    pub topology: Option<topology::Topology>,
}

impl PolicyChoice {
    /// Every combination that was asked for, where `configured` fills in what was not.
    pub fn all(&self, configured: Discipline) -> Result<Vec<(Discipline, Option<JobOrder>)>> {
        let mut disciplines = Vec::new();
        for discipline in self.policy.iter().copied().chain(self.policy.is_empty().then_some(configured)) {
            match discipline {
                Discipline::Backfill(usual) if self.depth.is_empty() => {
                    disciplines.push(Discipline::Backfill(configured.depth().unwrap_or(usual)))
                }
                Discipline::Backfill(_) => disciplines.extend(self.depth.iter().copied().map(Discipline::Backfill)),
                other => disciplines.push(other),
            }
        }
        ensure!(
            self.depth.is_empty() || disciplines.iter().any(|discipline| discipline.depth().is_some()),
            cli::WrongCall("--depth is for --policy backfill")
        );
        let orders = self.job_order.iter().copied().map(Some).chain(self.job_order.is_empty().then_some(None));
        Ok(itertools::iproduct!(disciplines, orders).collect())
    }
}
