//! The libFuzzer harness; see `fuzz/run`. Whatever a parser accepts is also put to use, since most faults show there.

#![no_main]

mod segment;

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use formats::{
    TextFile,
    bsub::{Submission, shell_line},
    config::{Batch, Farm, SchedulerSettings, Site},
    inventory,
    job_log::JobLog,
};
use jobs::dependency::Dependency;
use model::{JobId, JobRequest, Schema, Snapshot, Units};
use planner::{Now, Planner, Rules};
use resreq::Context;
use workers::Workers;

static TARGET: LazyLock<String> = LazyLock::new(|| setting("FUZZ_TARGET"));
static HOSTS: LazyLock<Snapshot> = LazyLock::new(|| {
    let farm = inventory::read(&[TextFile::new("hosts", include_str!("seeds/inventory/csv"))], Schema::default(), None);
    farm.map(|farm| Snapshot::of(Arc::new(farm.schema), farm.hosts)).unwrap()
});
static RULES: LazyLock<Arc<Rules>> = LazyLock::new(|| {
    let mut rules = rules_of(&Site::default()).unwrap();
    rules.topology = "torus:2x2".parse().ok();
    Arc::new(rules)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = TextFile::decode("input", bytes);
    match TARGET.as_str() {
        "requirement" => requirement(&file.text),
        "configuration" => _ = configuration(&file.text),
        "bsub" => bsub(&file),
        "elim" => elim(bytes),
        "log" => log(&file),
        "inventory" => inventory(file),
        "segment" => segment::damage_and_read(bytes),
        other => panic!("there is no target called {other}"),
    }
});

fn setting(name: &str) -> String {
    std::env::var(name).expect("start this with fuzz/run")
}

fn rules_of(site: &Site) -> Option<Rules> {
    let policy = Batch::read(site, HOSTS.schema()).ok()?.policy;
    Rules::new(policy, Some(HOSTS.roster.schema.clone()), Units::default()).ok()
}

/// Plans enough of each job that some must wait, explains those, and frees the rest.
fn plan(rules: &Arc<Rules>, requests: &[JobRequest]) {
    let (mut planner, now) = (Planner::new(rules.clone(), rules.policy().discipline, &HOSTS), Now::default());
    let admitted = requests.iter().filter_map(|request| planner.bucket_for(&rules.admit(request, None).ok()?).ok());
    let buckets: Vec<_> = admitted.collect();
    (0..6).map(JobId).zip(buckets.iter().cycle()).for_each(|(job, &bucket)| planner.submit(job, bucket, now));
    let started = planner.cycle(now, &Workers::ALONE);
    for bucket in buckets {
        let pending = planner.explainer(now).pending(&planner, bucket, false);
        assert_eq!(pending.reasons.iter().map(|line| line.hosts).sum::<usize>(), HOSTS.host_count());
    }
    started.into_iter().for_each(|job| planner.release(job));
    assert!(planner.is_ledger_empty());
}

fn requirement(text: &str) {
    for schema in [None, Some(HOSTS.schema())] {
        let context = Context { schema, ..Context::default() };
        match resreq::read_all(&[text], &context) {
            Ok((requirement, warnings)) => {
                warnings.iter().for_each(|warning| drop(warning.as_warning()));
                let printed = requirement.to_string();
                let again = resreq::read(&printed, &context).unwrap_or_else(|fault| panic!("{printed}: {fault}"));
                assert!(schema.is_none() || again.to_string() == printed, "{printed} became {again}");
                for part in requirement.parts().filter(|_| schema.is_some()) {
                    matcher::explain(&HOSTS, Units::default(), part.select.clone()).ok();
                }
            }
            Err(fault) => drop(fault.as_error()),
        }
    }
    plan(
        &RULES,
        &[None, Some(4..=4)].map(|slots| JobRequest {
            requirements: vec![text.into()],
            slots,
            ..JobRequest::default()
        }),
    );
}

/// A line of `%` parts the files.
fn configuration(text: &str) -> Option<()> {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| setting("FUZZ_FOLDER").into());
    // An input may name no file but its own.
    (!text.contains("CONFDIR") && !text.to_uppercase().contains("INCLUDE")).then_some(())?;
    let (batch, mut parts) = (FOLDER.join("lsbatch/farm/configdir"), text.split("\n%\n"));
    fs::create_dir_all(&batch).unwrap();
    let batch = ["lsb.params", "lsb.hosts", "lsb.users", "lsb.queues", "lsb.resources"].map(|name| batch.join(name));
    for path in ["lsf.conf", "lsf.shared", "lsf.cluster.farm"].map(|name| FOLDER.join(name)).iter().chain(&batch) {
        fs::write(path, parts.next().unwrap_or_default()).unwrap();
    }
    let site = Site::read(&FOLDER).ok()?;
    SchedulerSettings::of(&site).ok();
    if let Ok(farm) = Farm::read(&site) {
        farm.hosts().take(20).for_each(|host| drop(farm.static_values(host, &[])));
    }
    let job =
        |line| JobRequest { user: "ann".into(), ..Submission::from_line(line, Units::default()).unwrap().spec.request };
    plan(&Arc::new(rules_of(&site)?), &["-n 3 -W 5 -R rusage[mem=9]", "-q long -x", "-n 2 -R cu[maxcus=1]"].map(job));
    Some(())
}

fn bsub(file: &TextFile) {
    let lines = file.text.lines().filter_map(|line| Submission::from_line(line, Units::default()).ok());
    let submissions: Vec<_> = lines.chain(Submission::from_script(file, [], Units::default()).ok()).take(6).collect();
    for Submission { spec, command, .. } in &submissions {
        shell_line(command);
        spec.dependency.iter().for_each(|text| drop(Dependency::read(text, |_, _| Ok(vec![1]))));
    }
    plan(&RULES, &Vec::from_iter(submissions.into_iter().map(|submission| submission.spec.request)));
}

fn elim(bytes: &[u8]) {
    let mut parser = formats::elim::Parser::default();
    for (name, value) in bytes.iter().map_while(|&byte| parser.push(byte).ok()).flatten().flatten() {
        let resource = HOSTS.schema().find(&name).map(|id| &HOSTS.schema()[id]);
        resource.map(|resource| formats::config::reported_value(resource, &value));
    }
}

fn log(file: &TextFile) {
    let Ok(log) = JobLog::read(file, 50) else { return };
    let machine = sim::Machine::of_processors(log.processors.unwrap_or(16), RULES.policy());
    let setting =
        sim::Setting { discipline: RULES.policy().discipline, order: None, shape: None, takes_first_shape: false };
    sim::replay(&log.jobs, &machine, &setting, || ());
}

/// What is imported must survive an export.
fn inventory(file: TextFile) {
    let export = |file| {
        let (farm, mut csv) = (inventory::read(&[file], Schema::default(), None)?, Vec::new());
        inventory::write_csv(&Snapshot::of(Arc::new(farm.schema), farm.hosts), &mut csv).unwrap();
        Ok::<_, formats::Error>(TextFile::decode("export", &csv))
    };
    if let Ok(first) = export(file) {
        let text = first.text.clone();
        export(first).unwrap_or_else(|fault| panic!("{fault} in {text}"));
    }
}
