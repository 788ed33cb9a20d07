//! Submissions that ask for the same are admitted once.

use std::ops::{Index, IndexMut};

use indexmap::IndexMap;
use jobs::Submitted;
use model::{JobRequest, Text};
use planner::{Admitted, BucketId, Planner, Refusal, Rules};
use resreq::Submitter;

/// What a queue has made of a request.
pub struct Taken {
    pub bucket: BucketId,
    pub combined: String,
    pub slots: u32,
    /// The request with the queue, project and run limit that it was given.
    pub request: JobRequest,
    warnings: Vec<String>,
}

pub struct Class {
    /// A stored job can be refused by rules that have changed. It then waits for them to change again.
    pub taken: Result<Taken, String>,
    pub unfinished: u64,
}

impl Class {
    pub fn bucket(&self) -> Option<BucketId> {
        self.taken.as_ref().ok().map(|taken| taken.bucket)
    }
}

/// A request, and the submitting host's type and model.
type Key = (JobRequest, [Option<Text>; 2]);

#[derive(Default)]
pub struct Classes(IndexMap<Key, Class, ahash::RandomState>);

fn take((request, host_kinds): &Key, rules: &Rules, planner: &mut Planner) -> Result<Taken, String> {
    let [host_type, model] = host_kinds.clone();
    let in_words = |refusal| match refusal {
        Refusal::Requirement(diagnostic) => {
            // Clients know by these words that it is no use to try again.
            let section =
                diagnostic.section().map(|section| format!(": Error in {section} section")).unwrap_or_default();
            format!("{}\nBad resource requirement syntax{section}", diagnostic.as_error())
        }
        other => other.to_string(),
    };
    let admitted = rules.admit(request, Some(&Submitter { host_type, model })).map_err(in_words)?;
    let (bucket, slots) = (planner.bucket_for(&admitted).map_err(in_words)?, admitted.fewest_slots());
    let Admitted { queue, project, run_limit, combined, warnings, unapplied, .. } = admitted;
    let unapplied = unapplied.iter().map(|section| format!("warning: {section}: not applied"));
    Ok(Taken {
        combined: combined.to_string(),
        request: JobRequest { queues: vec![queue], project: Some(project), run_limit, ..request.clone() },
        warnings: warnings.iter().map(|warning| warning.as_warning()).chain(unapplied).collect(),
        bucket,
        slots,
    })
}

impl Classes {
    pub fn of_stored(&mut self, submitted: &Submitted, rules: &Rules, planner: &mut Planner) -> usize {
        self.of((submitted.spec.request.clone(), submitted.host_kinds.clone()), rules, planner)
    }

    fn of(&mut self, key: Key, rules: &Rules, planner: &mut Planner) -> usize {
        let entry = self.0.entry(key);
        let class = entry.index();
        entry.or_insert_with_key(|key| Class { taken: take(key, rules, planner), unfinished: 0 });
        class
    }

    /// Keeps those that have jobs, each in the queue that took it, and gives their new places by their old ones.
    pub fn admit_again(&mut self, rules: &Rules, planner: &mut Planner) -> Vec<usize> {
        let old = std::mem::take(&mut self.0);
        let again = |((asked, host_kinds), Class { taken, unfinished }): (Key, Class)| {
            if unfinished == 0 {
                return usize::MAX;
            }
            let class = self.of((taken.map_or(asked, |taken| taken.request), host_kinds), rules, planner);
            self[class].unfinished += unfinished;
            class
        };
        old.into_iter().map(again).collect()
    }

    /// Fills in what a new submission's queue gives it, and returns its class and the warnings.
    pub fn admit(
        &mut self,
        new: &mut Submitted,
        rules: &Rules,
        planner: &mut Planner,
    ) -> Result<(usize, Vec<String>), String> {
        let class = self.of_stored(new, rules, planner);
        let taken = match &self[class].taken {
            Ok(taken) => taken,
            Err(refusal) => {
                let refusal = refusal.clone();
                (self[class].unfinished == 0).then(|| self.0.pop());
                return Err(refusal);
            }
        };
        (new.spec.request, new.combined, new.slots) = (taken.request.clone(), taken.combined.clone(), taken.slots);
        if let Some([default, most]) =
            rules.policy().queues[new.queue()].as_ref().ok().and_then(|queue| queue.memory_limits)
            && *new.spec.memory_limit.get_or_insert(default) > most
        {
            return Err(format!("queue `{}` has a MEMLIMIT of {most} MB", new.queue()));
        }
        Ok((class, taken.warnings.clone()))
    }

    /// A class's request, with its one queue.
    pub fn request(&self, class: usize) -> &JobRequest {
        let ((asked, _), Class { taken, .. }) = self.0.get_index(class).expect("classes in use are never dropped");
        taken.as_ref().map_or(asked, |taken| &taken.request)
    }

    pub fn in_use(&self) -> impl Iterator<Item = (&JobRequest, &Class)> {
        self.0
            .values()
            .enumerate()
            .filter(|(_, class)| class.unfinished > 0)
            .map(|(index, class)| (self.request(index), class))
    }

    /// How many there are, how many have jobs, and whether any of those is refused.
    pub fn usage(&self) -> (usize, usize, bool) {
        (self.0.len(), self.in_use().count(), self.in_use().any(|(_, class)| class.taken.is_err()))
    }
}

impl Index<usize> for Classes {
    type Output = Class;

    fn index(&self, class: usize) -> &Class {
        &self.0[class]
    }
}

impl IndexMut<usize> for Classes {
    fn index_mut(&mut self, class: usize) -> &mut Class {
        &mut self.0[class]
    }
}
