//! What the master does by the clock: notice enrolments, hand pools on, forget hosts, and mend the segments.

use std::{os::unix::fs::MetadataExt, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use model::HostName;
use rpc::{MasterIdentity, Register};
use tokio::runtime::Handle;

use super::core::{Core, Front};

const TICK: Duration = Duration::from_millis(250);
/// The files that the agent needs beside those for hosts.
const OTHER_FILES: usize = 200;

pub struct Watch {
    core: Arc<Core>,
    runtime: Handle,
    open_files: usize,
    is_listening: bool,
    /// The inode and change time of the register that was last read.
    register: Option<(u64, i64, i64)>,
    pool_holders: Vec<HostName>,
}

impl Watch {
    pub fn start(core: Arc<Core>, runtime: Handle) -> Result<()> {
        let open_files = cli::raise_file_limit()?;
        let mut watch =
            Watch { core, runtime, open_files, is_listening: false, register: None, pool_holders: Vec::new() };
        watch.tick()?;
        if !watch.is_listening {
            tracing::info!("no port is open until `loadstone enroll` has enrolled a host");
        }
        std::thread::spawn(move || {
            let mut last_error = None;
            loop {
                std::thread::sleep(TICK);
                let error = watch.tick().err().map(|error| format!("{error:#}"));
                error.iter().filter(|_| error != last_error).for_each(|error| tracing::error!("{error}"));
                last_error = error;
            }
        });
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        let (registry, rules) = (&self.core.registry, self.core.registry.rules());
        registry.assign_pools(&mut self.pool_holders);
        rules.farm.settings.host_timeout.into_iter().for_each(|timeout| registry.expire(timeout));

        let folder = &rules.farm.tls_folder;
        let stamp = Register::path(folder).metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()));
        if stamp != self.register {
            let register = Register::read(folder)?;
            // A link, and its connection to the scheduler.
            let needed = 2 * register.hosts().len() + OTHER_FILES;
            if needed > self.open_files {
                tracing::warn!(
                    "the open-file limit is {}, and the enrolled hosts need {needed}: raise `ulimit -Hn` or LimitNOFILE",
                    self.open_files
                );
            }
            (*self.core.register.write(), self.register) = (register, stamp);
            self.core.turn_away_unwelcome();
        }
        if !self.is_listening
            && stamp.is_some()
            && let Some(identity) = MasterIdentity::read(folder)?
        {
            let address = rules.farm.settings.listen;
            let listener = rpc::listen(address).with_context(|| format!("cannot listen on {address}"))?;
            self.runtime.spawn(rpc::serve(listener, identity, Arc::new(Front(self.core.clone()))));
            self.is_listening = true;
            tracing::info!("receiving agents on {address}");
        }
        if self.is_listening {
            let sockets = self.core.names.list()?.into_iter().filter(|entry| entry.role == cli::SCHEDULER_SOCKET);
            let sockets: Vec<_> = sockets.map(|entry| entry.id).collect();
            self.core.scheduler.send_if_modified(|known| std::mem::replace(known, sockets.clone()) != sockets);
        }
        Ok(registry.maintain()?)
    }
}
