//! What the sections beyond select mean for a requirement, for `shmtool explain`.

use std::{borrow::Cow, sync::Arc};

use anyhow::{Error, Result};
use cli::{Cluster, Standing};
use formats::bsub::Submission;
use model::{HostSet, JobId, JobRequest, Snapshot, Text, reason::Pending};
use planner::{Admitted, Discipline, Planner, Rules};
use resreq::{Simple, Submitter};
use workers::Workers;

/// The rest of the job that has the requirement.
#[derive(clap::Args)]
pub struct Job {
    /// Merge in this queue's requirement, and place the job in that queue
    #[arg(short = 'q', value_name = "QUEUE")]
    pub queue: Option<String>,
    /// The job's slots
    #[arg(short = 'n', value_name = "MIN[,MAX]")]
    slots: Option<String>,
}

/// Where the job would start if it were the only one, or why it would not.
pub type Outcome = Result<Vec<(Text, u32)>, Pending>;

pub struct Trial<'a> {
    /// The tables as the job's select would see them.
    pub snapshot: Cow<'a, Snapshot>,
    rules: Arc<Rules>,
    planner: Planner,
    request: JobRequest,
    submitter: Option<Submitter>,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &Cluster, snapshot: &'a Snapshot, job: &Job, submitter: Option<Submitter>) -> Result<Self> {
        let options = [("-q", &job.queue), ("-n", &job.slots)]
            .into_iter()
            .filter_map(|(option, value)| Some([option.into(), value.clone()?]));
        let request = Submission::from_words(options.flatten(), cluster.units).map_err(Error::msg)?.spec.request;
        let Standing { rules, ledger, .. } = cluster.standing(snapshot)?;
        let rules = Arc::new(rules);
        let mut planner = Planner::new(rules.clone(), Discipline::FirstFit, snapshot);
        ledger.iter().for_each(|ledger| planner.adopt(ledger, cli::now()));
        let snapshot = if ledger.is_some() { Cow::Owned(planner.view().clone()) } else { Cow::Borrowed(snapshot) };
        Ok(Trial { snapshot, rules, planner, request: JobRequest { user: cli::this_user(), ..request }, submitter })
    }

    pub fn admit(&self, requirements: &[String]) -> Result<Admitted> {
        self.rules
            .admit(&JobRequest { requirements: requirements.into(), ..self.request.clone() }, self.submitter.as_ref())
            .map_err(cli::refused)
    }

    pub fn outcome(&mut self, job: &Admitted) -> Result<Outcome> {
        let planner = &mut self.planner;
        let bucket = planner.bucket_for(job).map_err(cli::refused)?;
        planner.submit(JobId(0), bucket, cli::now());
        planner.cycle(cli::now(), &Workers::ALONE);
        let hosts = planner
            .hosts_of(JobId(0))
            .map(|hosts| hosts.into_iter().map(|(host, slots)| (host.as_str().into(), slots)).collect());
        planner.release(JobId(0));
        Ok(hosts.ok_or_else(|| planner.explainer(cli::now()).pending(planner, bucket, false)))
    }

    /// Each section that can turn a single host away, with the hosts that it does not.
    pub fn sections(&mut self, part: &Simple) -> Result<Vec<(String, HostSet)>> {
        let alone = [
            Simple { usage: part.usage.clone(), span: part.span.clone(), ..Simple::default() },
            Simple { compute_units: part.compute_units.clone(), ..Simple::default() },
        ];
        let section = |section: Simple| {
            let (job, planner) = (self.admit(&[section.to_string()])?, &mut self.planner);
            let bucket = planner.bucket_for(&job).map_err(cli::refused)?;
            Ok((section.to_string(), planner.explainer(cli::now()).hosts_with_room(planner, bucket)))
        };
        alone.into_iter().filter(|section| *section != Simple::default()).map(section).collect()
    }
}
