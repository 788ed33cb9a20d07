//! Submissions that ask for the same are admitted once.

use std::ops::{Index, IndexMut};

use indexmap::IndexMap;
use jobs::{EffectiveRequest, HostKind, Submitted};
use model::{JobRequest, Text};
use planner::{Admitted, BucketId, Planner, Refusal, Rules};
use resreq::Submitter;

/// A class's place. It holds until [`Classes::admit_again`], since no class is removed before that.
#[derive(Clone, Copy)]
pub struct ClassId(usize);

/// What a queue has made of a request.
pub struct Admission {
    pub bucket: BucketId,
    pub effective: EffectiveRequest,
    pub warnings: Vec<String>,
}

pub struct Class {
    /// A stored job can be refused by rules that have changed. It then waits for them to change again.
    pub admission: Result<Admission, String>,
    pub unfinished: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    request: JobRequest,
    host_kind: HostKind,
}

#[derive(Default)]
pub struct Classes(IndexMap<Key, Class, ahash::RandomState>);

/// Where each class that had jobs stands after [`Classes::admit_again`].
pub struct Renumbering(Vec<Option<ClassId>>);

impl Renumbering {
    pub fn of(&self, old: ClassId) -> ClassId {
        self.0[old.0].expect("a class with jobs is kept")
    }
}

fn in_words(refusal: Refusal) -> String {
    match refusal {
        Refusal::Requirement(diagnostic) => {
            // Clients know by these words that it is no use to try again.
            let section = diagnostic.section().map(|section| format!(": Error in {section} section"));
            format!("{}\nBad resource requirement syntax{}", diagnostic.as_error(), section.unwrap_or_default())
        }
        other => other.to_string(),
    }
}

impl Key {
    fn admitted(&self, rules: &Rules) -> Result<Admitted, Refusal> {
        let HostKind { host_type, model } = self.host_kind.clone();
        rules.admit(&self.request, Some(&Submitter { host_type, model }))
    }

    fn admission(&self, rules: &Rules, planner: &mut Planner) -> Result<Admission, String> {
        let admitted = self.admitted(rules).map_err(in_words)?;
        let bucket = planner.bucket_for(&admitted).map_err(in_words)?;
        let mut warnings: Vec<_> = admitted.warnings.iter().map(|warning| warning.as_warning()).collect();
        warnings.extend(admitted.unapplied.iter().map(|section| format!("warning: {section}: not applied")));
        let effective = EffectiveRequest {
            requirement: admitted.combined.to_string(),
            slots: admitted.fewest_slots(),
            run_limit: admitted.run_limit(),
            run_limit_host: admitted.run_limit_host(),
            memory_limit: admitted.memory_limit,
            queue: admitted.queue,
            project: admitted.project,
        };
        Ok(Admission { bucket, effective, warnings })
    }
}

impl Classes {
    /// The class of a submission that a queue took earlier. It stays in that queue, and keeps its limits.
    pub fn of_stored(&mut self, submitted: &Submitted, rules: &Rules, planner: &mut Planner) -> ClassId {
        let request = submitted.effective.applied_to(&submitted.spec.request);
        self.find_or_add(Key { request, host_kind: submitted.host_kind.clone() }, rules, planner)
    }

    fn find_or_add(&mut self, key: Key, rules: &Rules, planner: &mut Planner) -> ClassId {
        let entry = self.0.entry(key);
        let class = ClassId(entry.index());
        entry.or_insert_with_key(|key| Class { admission: key.admission(rules, planner), unfinished: 0 });
        class
    }

    /// The class of a new submission, and what its queue makes of it. A refusal changes nothing.
    pub fn admit(
        &mut self,
        new: &Submitted,
        rules: &Rules,
        planner: &mut Planner,
    ) -> Result<(ClassId, &Admission), String> {
        let key = Key { request: new.spec.request.clone(), host_kind: new.host_kind.clone() };
        let place = match self.0.get_index_of(&key) {
            Some(place) => place,
            None => {
                let admission = key.admission(rules, planner)?;
                self.0.insert_full(key, Class { admission: Ok(admission), unfinished: 0 }).0
            }
        };
        Ok((ClassId(place), self.0[place].admission.as_ref().map_err(String::clone)?))
    }

    /// Keeps those that have jobs, each in the queue that took it.
    pub fn admit_again(&mut self, rules: &Rules, planner: &mut Planner) -> Renumbering {
        let mut places = Vec::with_capacity(self.0.len());
        for (mut key, old) in std::mem::take(&mut self.0) {
            if old.unfinished == 0 {
                places.push(None);
                continue;
            }
            if let Ok(admission) = &old.admission {
                key.request = admission.effective.applied_to(&key.request);
            }
            let class = self.find_or_add(key, rules, planner);
            self[class].unfinished += old.unfinished;
            places.push(Some(class));
        }
        Renumbering(places)
    }

    /// The bucket for a job of this class that is to keep off some hosts.
    pub fn bucket_avoiding(
        &self,
        class: ClassId,
        hosts: Vec<Text>,
        rules: &Rules,
        planner: &mut Planner,
    ) -> Option<BucketId> {
        let mut admitted = self.key(class).admitted(rules).ok()?;
        admitted.avoided_hosts = hosts;
        // A job with a bad path would otherwise wait for a bar to end before it could fail with the cause.
        let bucket = planner.bucket_for(&admitted).ok()?;
        admitted.ignores_bars = planner.has_only_barred_hosts(bucket);
        planner.bucket_for(&admitted).ok()
    }

    fn key(&self, class: ClassId) -> &Key {
        self.0.get_index(class.0).expect("no class is removed while its id is in use").0
    }

    /// A class's request.
    pub fn request(&self, class: ClassId) -> &JobRequest {
        &self.key(class).request
    }

    /// The queue of a class that has jobs.
    pub fn queue(&self, class: ClassId) -> Text {
        match &self[class].admission {
            Ok(admission) => admission.effective.queue.clone(),
            // Only a stored request is kept although it is refused, and that names its one queue.
            Err(_) => self.request(class).queues.first().cloned().unwrap_or_default(),
        }
    }

    /// Those that have jobs.
    pub fn in_use(&self) -> impl Iterator<Item = ClassId> {
        (0..self.0.len()).map(ClassId).filter(|&class| self[class].unfinished > 0)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, class: ClassId) -> &Class {
        &self.0[class.0]
    }
}

impl IndexMut<ClassId> for Classes {
    fn index_mut(&mut self, class: ClassId) -> &mut Class {
        &mut self.0[class.0]
    }
}
