//! LSF's configuration files.

mod address_range;
mod batch;
mod cluster_file;
mod conf;
mod doubts;
mod farm;
mod host_names;
mod ignored;
mod name_list;
mod resource_map;
mod sections;
mod settings;
mod shared;
mod value;

use std::path::{Path, PathBuf};

pub use batch::{Batch, parameters_of};
pub use conf::Conf;
pub use farm::Farm;
pub use host_names::expand_ranges;
pub use ignored::Ignored;
use itertools::Itertools;
use model::{HostName, Schema};
pub use name_list::name_list;
pub(crate) use name_list::{check_quotes, run_limit, run_time};
pub use settings::{AgentSettings, MasterSettings, SchedulerSettings};
pub use value::reported_value;

use crate::{Error, TextFile};

/// The files in one `LSF_ENVDIR`, as far as every command needs them.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The folder of lsf.conf.
    pub envdir: PathBuf,
    /// lsf.conf.
    pub conf: Conf,
    /// The folder of lsf.shared and lsf.cluster.NAME.
    pub folder: PathBuf,
    shared: shared::Shared,
}

impl Site {
    /// Reads lsf.conf and lsf.shared. A folder may lack either.
    pub fn read(envdir: &Path) -> Result<Self, Error> {
        std::fs::read_dir(envdir)
            .map_err(|cause| Error::in_file(envdir, format!("LSF_ENVDIR names this folder, but: {cause}")))?;
        let conf =
            read_if_there(&envdir.join("lsf.conf"))?.map(|file| Conf::read(&file)).transpose()?.unwrap_or_default();
        // A site that tries us on a copy of its files has an LSF_CONFDIR that still names the originals.
        let elsewhere = conf.get("LSF_CONFDIR").filter(|_| !envdir.join("lsf.shared").exists());
        let folder = elsewhere.map_or(envdir.into(), PathBuf::from);
        let shared =
            read_if_there(&folder.join("lsf.shared"))?.map(|file| shared::read(&file)).transpose()?.unwrap_or_default();
        Ok(Site { envdir: envdir.into(), conf, folder, shared })
    }

    /// The cluster that these files configure: the first in lsf.shared that has its own file here, or else the first.
    pub fn cluster_name(&self) -> Option<&str> {
        let names = || self.shared.clusters.iter().map(String::as_str);
        names().find(|name| self.cluster_path(name).exists()).or_else(|| names().next())
    }

    /// The built-in and declared resources.
    pub fn schema(&self) -> &Schema {
        &self.shared.schema
    }

    /// The first host of `LSF_MASTER_LIST`, or else the first server in the cluster's file.
    pub fn master(&self) -> Result<Option<HostName>, Error> {
        let first = |list: &str| list.split_whitespace().next()?.parse().ok();
        match self.conf.parsed("LSF_MASTER_LIST", "a list of host names", first)? {
            None => Ok(cluster_file::read(self, &mut self.schema_with_features())?.first_server()),
            listed => Ok(listed),
        }
    }

    /// The folder of certificates and keys.
    pub fn tls_folder(&self) -> PathBuf {
        self.envdir.join(self.conf.get("LOADSTONE_TLS_DIR").unwrap_or("tls"))
    }

    fn schema_with_features(&self) -> Schema {
        let mut schema = self.schema().clone();
        model::features::declare(&mut schema);
        schema
    }

    fn cluster_path(&self, cluster: &str) -> PathBuf {
        self.folder.join(format!("lsf.cluster.{cluster}"))
    }

    /// The folders that hold any of the lsb.* files. Only the first is read.
    ///
    /// LSF keeps them in `CLUSTER/configdir` under `LSB_CONFDIR`, and Volclava and OpenLava in `LSB_CONFDIR` itself. A
    /// site that tries us on a copy of its files has an `LSB_CONFDIR` that still names the originals.
    fn batch_folders(&self) -> Vec<PathBuf> {
        let below = |top: &Path| Some(top.join(self.cluster_name()?).join("configdir"));
        let configured = self.conf.get("LSB_CONFDIR").map(|folder| self.envdir.join(folder));
        let candidates = [
            below(&self.folder.join("lsbatch")),
            Some(self.folder.clone()),
            configured.as_deref().and_then(below),
            configured,
        ];
        let has_files = |folder: &PathBuf| match std::fs::read_dir(folder) {
            Ok(files) => files.flatten().any(|file| {
                let name = file.file_name();
                batch::FILES.iter().any(|known| name.to_string_lossy().trim_end_matches(".txt") == *known)
            }),
            // Reading a file in it then gives the reason.
            Err(cause) => cause.kind() == std::io::ErrorKind::PermissionDenied,
        };
        let found = candidates.into_iter().flatten().filter(has_files);
        found.unique_by(|folder| folder.canonicalize().ok()).collect()
    }
}

/// A file that cannot be looked at counts as there, so that reading it gives the reason.
fn read_if_there(path: &Path) -> Result<Option<TextFile>, Error> {
    let (is_there, misnamed) = (path.try_exists().unwrap_or(true), path.with_added_extension("txt"));
    if !is_there && misnamed.exists() {
        return Err(Error::in_file(&misnamed, "this would not be read: take the .txt off its name"));
    }
    is_there.then(|| TextFile::read(path)).transpose()
}

/// LSF's words for yes and no.
pub fn yes_or_no(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "y" | "yes" | "1" | "true" => Some(true),
        "n" | "no" | "0" | "false" => Some(false),
        _ => None,
    }
}
