//! `badmin`

use anyhow::{Error, Result, ensure};
use cli::{Cluster, Output};
use formats::config::{Farm, SchedulerSettings};
use itertools::Itertools;
use jobs::protocol::Request;
use model::{Text, policy::NameList};

use super::perfmon;
use crate::lsf::lsadmin;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let hosts take jobs again, also those of users whose jobs kept failing there
    Hopen(Hosts),
    /// Let hosts take no more jobs; those that run there go on
    Hclose(Hosts),
    /// Check the lsb.* files
    Ckconfig {
        /// Show every message, which is also the default
        #[arg(short = 'v')]
        _verbose: bool,
    },
    /// Have the scheduler read the lsb.* files again
    Reconfig {
        /// Ask no questions, which is also the default
        #[arg(short = 'f')]
        _force: bool,
        /// Show every message, which is also the default
        #[arg(short = 'v')]
        _verbose: bool,
    },
    /// Show the settings of lsf.conf
    Showconf {
        /// The daemon; all read the same file
        #[arg(value_parser = ["mbd", "sbd"])]
        _daemon: String,
    },
    /// Show how many hosts, jobs and users there are
    Showstatus,
    /// Show the scheduler's rates
    Perfmon(View),
    /// Show the cloud providers, of which there are none
    Rc(View),
}

#[derive(clap::Args)]
pub struct Hosts {
    /// Hosts, host groups or `all` [default: this host]
    #[arg(value_name = "HOST")]
    names: Vec<String>,
}

#[derive(clap::Args)]
pub struct View {
    #[arg(value_parser = ["view"])]
    _action: String,
    /// Print one JSON document; also spelt -json
    #[arg(long)]
    json: bool,
}

impl Hosts {
    fn list(&self) -> Result<NameList> {
        let names = if self.names.is_empty() { cli::this_host()?.to_string() } else { self.names.iter().join(" ") };
        formats::config::name_list(&names).map_err(Error::msg)
    }
}

/// `verb` is LSF's word for what `request` does to each host.
fn change_hosts(request: &Request, verb: &str, cluster: &Cluster, out: &mut Output) -> Result<()> {
    for host in cluster.ask::<Vec<Text>>(request)? {
        out.line(format_args!("{verb} <{host}> ...... done"))?;
    }
    Ok(())
}

/// With the cluster down, the files are checked against the hosts and resources that the configuration gives.
fn check_configuration(cluster: &Cluster, out: &mut Output) -> Result<()> {
    let snapshot = match cluster.snapshot() {
        Ok(snapshot) => snapshot,
        Err(_) => Farm::read(&cluster.site.clone().unwrap_or_default())?.snapshot(),
    };
    if let Some(site) = &cluster.site {
        SchedulerSettings::of(site)?;
    }
    let (rules, mut warnings) = cluster.rules(Some(&snapshot))?;
    warnings.extend(rules.host_faults(&snapshot));
    print_warnings(&warnings, out)?;
    ensure!(rules.broken_queues().is_empty(), "some queues would take no job");
    ensure!(rules.unknown_names(&snapshot).is_empty(), "some queues name what is no host or group");
    Ok(out.line("No errors found.")?)
}

fn print_warnings(warnings: &[String], out: &mut Output) -> std::io::Result<()> {
    warnings.iter().try_for_each(|warning| out.line(format_args!("Warning: {warning}")))
}

impl Command {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let (warnings, verdict): (Vec<String>, _) = match self {
            Command::Hopen(hosts) => {
                return change_hosts(&Request::OpenHosts { hosts: hosts.list()? }, "Open", cluster, out);
            }
            Command::Hclose(hosts) => {
                return change_hosts(&Request::CloseHosts { hosts: hosts.list()? }, "Close", cluster, out);
            }
            Command::Showconf { .. } => return lsadmin::show_configuration(cluster, out),
            Command::Showstatus => return perfmon::status(cluster, out),
            Command::Perfmon(view) => return perfmon::view(&cluster.board()?, view.json, out),
            Command::Rc(View { json: true, .. }) => {
                return Ok(out.json(&serde_json::json!({"numProviders": 0, "providers": []}))?);
            }
            Command::Rc(_) => (Vec::new(), "There are no providers: Loadstone does not start hosts."),
            Command::Reconfig { .. } => (cluster.ask(&Request::Reconfigure)?, "The new configuration is in force."),
            Command::Ckconfig { .. } => return check_configuration(cluster, out),
        };
        print_warnings(&warnings, out)?;
        Ok(out.line(verdict)?)
    }
}
