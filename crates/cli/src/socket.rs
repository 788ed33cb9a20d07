//! A daemon's Unix socket, among the cluster's files in /dev/shm, where commands know whom to trust.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use shm::{FileId, Namespace};
use tokio::{net::UnixListener, runtime::Handle, task::AbortHandle};

type Serve = Box<dyn Fn(&Path) -> io::Result<AbortHandle> + Send>;

/// A socket that is served until this is dropped.
pub struct Socket {
    path: PathBuf,
    serve: Serve,
    server: AbortHandle,
}

impl Socket {
    /// Opens it to every user, and runs `serve` on `runtime`.
    pub fn open<F: Future<Output = ()> + Send + 'static>(
        names: &Namespace,
        role: &str,
        runtime: Handle,
        serve: impl Fn(UnixListener) -> F + Send + 'static,
    ) -> Result<Self> {
        let mut abandoned =
            names.list()?.into_iter().filter(|entry| entry.role == role && entry.is_mine() && !entry.is_in_use());
        abandoned.try_for_each(|entry| entry.remove())?;
        let serve: Serve = Box::new(move |path| {
            let (_within, listener) = (runtime.enter(), UnixListener::bind(path)?);
            fs::set_permissions(path, Permissions::from_mode(0o666))?;
            Ok(runtime.spawn(serve(listener)).abort_handle())
        });
        let path = names.path(FileId::random(), role);
        Ok(Socket { server: serve(&path).with_context(|| path.display().to_string())?, path, serve })
    }

    /// Puts the socket back if it was deleted.
    pub fn restore(&mut self) {
        if !self.path.exists() {
            match (self.serve)(&self.path) {
                Ok(server) => std::mem::replace(&mut self.server, server).abort(),
                Err(error) => tracing::error!("{}: {error}", self.path.display()),
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.server.abort();
        fs::remove_file(&self.path).ok();
    }
}
