//! LSF's configuration files.

mod conf;
mod sections;
mod shared;

use std::path::{Path, PathBuf};

pub use conf::Conf;
use model::{Kind, Schema};

use crate::{Error, TextFile};

/// The files in one `LSF_ENVDIR`, as far as every command needs them.
#[derive(Debug)]
pub struct Site {
    /// lsf.conf.
    pub conf: Conf,
    /// The folder of lsf.shared and lsf.cluster.NAME.
    pub folder: PathBuf,
    /// What lsf.shared declares.
    pub shared: shared::Shared,
}

impl Site {
    /// Reads lsf.conf and lsf.shared. A folder may lack either.
    pub fn read(envdir: &Path) -> Result<Self, Error> {
        std::fs::read_dir(envdir).map_err(|cause| Error {
            file: envdir.to_string_lossy().into(),
            line: None,
            message: format!("LSF_ENVDIR names this folder, but: {cause}"),
        })?;
        let conf =
            read_if_there(&envdir.join("lsf.conf"))?.map(|file| Conf::read(&file)).transpose()?.unwrap_or_default();
        // A site that tries us on a copy of its files has an LSF_CONFDIR that still names the originals.
        let elsewhere = conf.get("LSF_CONFDIR").filter(|_| !envdir.join("lsf.shared").exists());
        let folder = elsewhere.map_or(envdir.into(), PathBuf::from);
        let shared =
            read_if_there(&folder.join("lsf.shared"))?.map(|file| shared::read(&file)).transpose()?.unwrap_or_default();
        Ok(Site { conf, folder, shared })
    }

    /// The cluster that these files configure: the first in lsf.shared that has its own file here, or else the first.
    pub fn cluster_name(&self) -> Option<&str> {
        let names = || self.shared.clusters.iter().map(String::as_str);
        names().find(|name| self.folder.join(format!("lsf.cluster.{name}")).exists()).or_else(|| names().next())
    }

    /// The built-in and declared resources.
    pub fn schema(&self) -> &Schema {
        &self.shared.schema
    }
}

fn read_if_there(path: &Path) -> Result<Option<TextFile>, Error> {
    path.exists().then(|| TextFile::read(path)).transpose()
}

/// LSF's word for a kind of resource.
pub(crate) fn resource_kind(word: &str) -> Option<Kind> {
    let kinds = [("Boolean", Kind::Boolean), ("Numeric", Kind::Number), ("String", Kind::String)];
    kinds.into_iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(word)).map(|(_, kind)| kind)
}

/// LSF's words for yes and no.
fn yes_or_no(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "y" | "yes" | "1" | "true" => Some(true),
        "n" | "no" | "0" | "false" => Some(false),
        _ => None,
    }
}
