//! What each technique contributes to a cycle, its heap allocations, and the size at which a second thread pays.
//!
//! The farms come from farm.py, which needs numpy.

mod support;

use std::alloc::System;

use matcher::{Buckets, Matcher, Options};
use model::Units;
use resreq::Context;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use support::{farm::Farm, race};
use table::Reader;
use workers::Workers;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

impl Farm {
    /// A whole cycle, from the snapshot on, ready to be run again and again.
    fn cycle(&self, requests: &[String], normalise: bool, options: Options, threads: usize) -> impl FnMut() + use<> {
        let mut reader = Reader::open(&self.cluster.0).unwrap();
        let schema = reader.snapshot().roster.schema.clone();
        let (context, mut buckets) =
            (Context { schema: Some(&schema), ..Context::default() }, Buckets::new(schema.clone(), Units::default()));
        for text in requests {
            let read = if normalise {
                resreq::read(text, &context)
            } else {
                resreq::parse(&[text], &context, &mut Vec::new())
            };
            read.unwrap()
                .for_each_part(|part| _ = buckets.add(part.select.take(), part.order.as_ref().unwrap()).unwrap());
        }
        let (mut matcher, workers) = (Matcher::new(buckets, options), Workers::new(threads).unwrap());
        // Many cycles at a time, as `sched` runs them, so that the pool is entered once.
        move || {
            workers.run(|| {
                for _ in 0..CYCLES {
                    reader.refresh_roster().unwrap();
                    matcher.cycle(reader.refresh_load(matcher.load_resources(), &workers).unwrap(), &workers);
                }
            });
        }
    }
}

const CYCLES: u32 = 4;

/// A request as it looks once a wrapper script and a queue have each added to it.
fn bloated(request: &str) -> String {
    let (select, order) = request["select[".len()..].split_once(']').unwrap();
    format!("select[((type == any && ({select})) && (health == ok && ((mem >= 0)))) && (type == any)]{order}")
}

fn contributions(shape: &str, farm: &Farm) {
    let (all, bloated) = (Options::default(), farm.requests.iter().map(|request| bloated(request)).collect::<Vec<_>>());
    let with = |options| farm.cycle(&farm.requests, true, options, 1);
    let times = race([
        &mut with(all),
        &mut farm.cycle(&bloated, true, all, 1),
        &mut farm.cycle(&bloated, false, all, 1),
        &mut with(Options { share_patterns: false, ..all }),
        &mut with(Options { fewest_hosts_first: false, ..all }),
        &mut with(Options { short_circuit_sort: false, ..all }),
        &mut with(Options { order_cutoff: true, ..all }),
    ]);
    let labels = [
        "everything on",
        "bloated strings",
        "bloated strings, not normalised",
        "no shared patterns",
        "terms in any order",
        "full sort",
        "--order-cutoff",
    ];
    for (label, time) in labels.into_iter().zip(times) {
        println!("{shape}, {label}: {:.2?} ({:.2} times)", time / CYCLES, time.div_duration_f64(times[0]));
    }
}

fn allocations(shape: &str, farm: &Farm) {
    let count = |buckets: usize| {
        let mut cycle = farm.cycle(&farm.requests[..buckets], true, Options::default(), 1);
        cycle();
        let region = Region::new(ALLOCATOR);
        cycle();
        (region.change().allocations + region.change().reallocations) / CYCLES as usize
    };
    println!(
        "{shape}, heap allocations in a warm cycle: {} with 1,000 buckets, {} with 10,000",
        count(1000),
        count(10_000)
    );
}

fn main() {
    for shape in ["typical", "varied"] {
        let farm = Farm::generate(shape, 10_000);
        contributions(shape, &farm);
        allocations(shape, &farm);
    }
    for size in [30, 100, 300, 1000, 3000] {
        let farm = Farm::generate("typical", size);
        let [one, two] = [1, 2].map(|threads| farm.cycle(&farm.requests, true, Options::default(), threads));
        let [one, two] = race([&mut { one }, &mut { two }]).map(|time| time / CYCLES);
        println!("{size} hosts and buckets: {one:.1?} on one thread, {two:.1?} on two");
    }
}
