//! Lists of jobs. They are read from the store on other threads, and the scheduler's own adds only what it does not store.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use jobs::protocol::{Detail, Page, Query};
use model::JobId;
use parking_lot::Mutex;
use rpc::frames::{answer, refusal};
use store::{Listing, Records};
use tokio::{io::AsyncWriteExt, net::unix::OwnedWriteHalf, sync::oneshot, task::spawn_blocking};

use super::{
    callers::Caller,
    server::{Message, Server},
};

const JOBS_PER_PAGE: usize = 2000;
/// Pending reasons cost the scheduler's own time, so it is asked for fewer at once.
const LIVE_JOBS_PER_PAGE: usize = 200;

/// Connections to the store, which are kept for the next query.
pub struct Readers {
    folder: PathBuf,
    idle: Mutex<Vec<Records>>,
}

impl Readers {
    pub fn new(folder: PathBuf) -> Self {
        Readers { folder, idle: Mutex::default() }
    }

    fn next_page(&self, listing: &mut Listing, size: usize) -> Result<Page, store::Error> {
        let kept = self.idle.lock().pop();
        let records = kept.map_or_else(|| Records::open(&self.folder), Ok)?;
        let page = records.together(|| listing.page(&records, size))?;
        self.idle.lock().push(records);
        Ok(page)
    }
}

impl Server {
    pub async fn list(self: Arc<Self>, caller: &Caller, query: Query, mut to: OwnedWriteHalf) -> io::Result<()> {
        self.queries.fetch_add(1, Ordering::Relaxed);
        let since = if query.filter.is_historic { 0 } else { self.horizon() };
        let size = if query.detail == Detail::Live { LIVE_JOBS_PER_PAGE } else { JOBS_PER_PAGE };
        let mut listing = Listing::new(query.filter, caller.viewer(), since);
        loop {
            let server = self.clone();
            let read;
            (read, listing) = spawn_blocking(move || (server.readers.next_page(&mut listing, size), listing)).await?;
            let mut page = match read {
                Ok(page) => page,
                Err(error) => return to.write_all(&refusal(&error.to_string())).await,
            };
            for listed in &mut page.submissions {
                if !caller.may_touch(listed.submitted.user()) {
                    listed.submitted.redact();
                }
            }
            if query.detail == Detail::Live {
                self.add_live_details(&mut page).await;
            }
            to.write_all(&answer(&page)).await?;
            if !page.has_more {
                return Ok(());
            }
        }
    }

    async fn add_live_details(&self, page: &mut Page) {
        let mut ids = Vec::new();
        let mut places = Vec::new();
        for listed in &mut page.submissions {
            for job in listed.jobs.iter_mut().filter(|job| !job.job.state().is_finished()) {
                ids.push(JobId::new(listed.submitted.number, job.index));
                places.push(&mut job.live);
            }
        }
        if ids.is_empty() {
            return;
        }
        let (sender, details) = oneshot::channel();
        self.messages.send(Message::LiveQuery(ids, sender)).ok();
        for (place, live) in places.into_iter().zip(details.await.unwrap_or_default()) {
            *place = Some(live);
        }
    }
}
