//! `badmin`

use anyhow::{Error, Result, bail};
use cli::{Cluster, Output};
use itertools::Itertools;
use jobs::protocol::Request;
use model::Text;

use super::perfmon;
use crate::lsf::lsadmin;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let hosts take jobs again
    Hopen(Hosts),
    /// Let hosts take no more jobs; those that run there go on
    Hclose(Hosts),
    /// Check the lsb.* files
    Ckconfig,
    /// Have the scheduler read the lsb.* files again
    Reconfig {
        /// Ask no questions, which is also the default
        #[arg(short = 'f')]
        _force: bool,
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
    fn gate(&self, is_open: bool, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let names = if self.names.is_empty() { cli::this_host()?.to_string() } else { self.names.iter().join(" ") };
        let hosts: Vec<Text> =
            cluster.ask(&Request::Gate(formats::config::name_list(&names).map_err(Error::msg)?, is_open))?;
        Ok(hosts.iter().try_for_each(|host| {
            out.line(format_args!("{} <{host}> ...... done", if is_open { "Open" } else { "Close" }))
        })?)
    }
}

fn print_warnings(warnings: &[String], out: &mut Output) -> std::io::Result<()> {
    warnings.iter().try_for_each(|warning| out.line(format_args!("Warning: {warning}")))
}

impl Command {
    pub fn run(&self, cluster: &Cluster, out: &mut Output) -> Result<()> {
        let (warnings, verdict): (Vec<String>, _) = match self {
            Command::Hopen(hosts) => return hosts.gate(true, cluster, out),
            Command::Hclose(hosts) => return hosts.gate(false, cluster, out),
            Command::Showconf { .. } => return lsadmin::show_configuration(cluster, out),
            Command::Showstatus => return perfmon::status(cluster, out),
            Command::Perfmon(view) => return perfmon::view(&cluster.board()?, view.json, out),
            Command::Rc(View { json: true, .. }) => {
                return Ok(out.json(&serde_json::json!({"numProviders": 0, "providers": []}))?);
            }
            Command::Rc(_) => (Vec::new(), "There are no providers: Loadstone does not start hosts."),
            Command::Reconfig { .. } => (cluster.ask(&Request::Reconfigure)?, "The new configuration is in force."),
            Command::Ckconfig => {
                let snapshot = cluster.snapshot().ok();
                let (rules, ignored) = cluster.rules(snapshot.as_ref())?;
                let mut warnings = cli::warnings_about(&rules, &ignored);
                warnings.extend(snapshot.iter().flat_map(|snapshot| rules.host_faults(snapshot)));
                if !rules.broken_queues().is_empty() {
                    print_warnings(&warnings, out)?;
                    bail!("some queues would take no job");
                }
                (warnings, "No errors found.")
            }
        };
        print_warnings(&warnings, out)?;
        Ok(out.line(verdict)?)
    }
}
