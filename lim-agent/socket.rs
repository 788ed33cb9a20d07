//! The agent's Unix socket, among the cluster's files in /dev/shm, where commands know whom to trust.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use rpc::LocalAgent;
use shm::{FileId, Namespace};
use tokio::{runtime::Handle, task::AbortHandle};

/// A socket that is served until this is dropped.
pub struct Socket<A> {
    path: PathBuf,
    agent: Arc<A>,
    runtime: Handle,
    server: AbortHandle,
}

impl<A: LocalAgent> Socket<A> {
    pub fn open(names: &Namespace, role: &str, agent: Arc<A>, runtime: Handle) -> Result<Self> {
        let mut abandoned =
            names.list()?.into_iter().filter(|entry| entry.role == role && entry.is_mine() && !entry.is_in_use());
        abandoned.try_for_each(|entry| entry.remove())?;
        let path = names.path(FileId::random(), role);
        Ok(Socket { server: serve(&path, agent.clone(), &runtime)?, path, agent, runtime })
    }

    /// Puts the socket back if it was deleted.
    pub fn restore(&mut self) {
        if !self.path.exists() {
            match serve(&self.path, self.agent.clone(), &self.runtime) {
                Ok(server) => std::mem::replace(&mut self.server, server).abort(),
                Err(error) => tracing::error!("{error:#}"),
            }
        }
    }
}

fn serve(path: &Path, agent: Arc<impl LocalAgent>, runtime: &Handle) -> Result<AbortHandle> {
    let bound = UnixListener::bind(path)
        .and_then(|listener| fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener));
    Ok(runtime.spawn(rpc::serve_local(bound.with_context(|| path.display().to_string())?, agent)).abort_handle())
}

impl<A> Drop for Socket<A> {
    fn drop(&mut self) {
        self.server.abort();
        fs::remove_file(&self.path).ok();
    }
}
