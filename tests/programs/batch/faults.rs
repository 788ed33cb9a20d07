//! Five thousand jobs, while daemons are killed and connections are cut.

use std::time::Duration;

use itertools::Itertools;

use super::*;
use crate::relay::Relay;

const BATCHES: u32 = 250;
const ELEMENTS: u32 = 20;

#[test]
fn every_acknowledged_job_runs_exactly_once_whatever_is_killed_or_cut() {
    let mut farm = Farm::configured(
        "LOADSTONE_REMOTE_ROOT=Y",
        &[("lsb.hosts", "Begin Host\nHOST_NAME MXJ\ndefault 3\nEnd Host\n")],
    )
    .started();
    farm.enroll("h1");
    let relay = Relay::new(&farm);
    let start_agent = |farm: &Farm, host: &str| {
        let mut command = farm.command(program("lim-agent"));
        command.envs((host == "h1").then(|| ("LSF_ENVDIR", farm.folder.path().join("relayed"))));
        Some(farm.start_with(host, command))
    };
    let mut member = start_agent(&farm, "h1");
    farm.await_host("h1", "ok");

    let job = |batch: u32| {
        format!(
            "bsub -J 'b{batch}[1-{ELEMENTS}]' -R rusage[mem=1] 'echo {batch} $LSB_JOBINDEX >> ran; exit $((LSB_JOBINDEX % 3))'"
        )
    };
    let commands =
        (0..BATCHES).map(|batch| farm.command_on(if batch % 10 == 0 { "h1" } else { "m" }, &job(batch))).collect_vec();
    let submitter = std::thread::spawn(move || {
        commands.into_iter().map(|mut command| number_in(&Ran::of(&mut command).succeeded().out)).collect_vec()
    });

    let seed = std::env::var("LOADSTONE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut rng, mut faults, total) = (fastrand::Rng::with_seed(seed), [0; 4], (BATCHES * ELEMENTS) as usize);
    let started = |farm: &Farm| farm.read("ran").lines().count();
    while started(&farm) < total {
        // Faults come by the work done, so there are as many on any machine.
        let next = total.min(started(&farm) + rng.usize(1..200));
        eventually("more jobs have run", || (started(&farm) >= next).then_some(()));
        std::thread::sleep(Duration::from_micros(rng.u64(..2000)));
        let fault = rng.usize(..4);
        match fault {
            0 => farm.start_scheduler(),
            1 => farm.master = farm.master.take().map(drop).and_then(|()| start_agent(&farm, "m")),
            2 => member = member.map(drop).and_then(|()| start_agent(&farm, "h1")),
            _ => relay.cut(),
        }
        faults[fault] += 1;
    }
    let numbers = submitter.join().unwrap();
    farm.await_fields("stat", "", "");

    let all = (0..BATCHES).cartesian_product(1..=ELEMENTS);
    let ran = farm.read("ran");
    assert!(
        ran.lines().sorted().eq(all.clone().map(|(batch, index)| format!("{batch} {index}")).sorted()),
        "{:?}",
        ran.lines().duplicates().collect_vec()
    );
    let outcome = |(batch, index): (u32, u32)| {
        format!("{} b{batch}[{index}] {}", numbers[batch as usize], ["DONE -", "EXIT 1", "EXIT 2"][index as usize % 3])
    };
    farm.fields("jobid job_name stat exit_code", "-a")
        .split(',')
        .zip_eq(all.map(outcome))
        .for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(farm.out("bhosts -noheader -o 'njobs reserved_mem'"), "0 0M\n0 0M");
    assert!(faults.iter().all(|&count| count > 2) && !farm.fields("jobid", "-a -m h1").is_empty(), "{faults:?}");
}

#[test]
fn a_reconfiguration_keeps_holds_dependencies_and_an_arrays_limit() {
    let farm = Farm::new();
    let array = farm.submit(&format!("-J 'a[1-3]%1' '{UNTIL_GO}'"));
    farm.submit(&format!("-w {array} true"));
    farm.submit("-H true");
    farm.await_fields("stat", "-a", "RUN,PEND,PEND,PEND,PSUSP");
    farm.out("badmin reconfig");
    farm.out("bsub -K true");
    assert_eq!(farm.fields("stat", "-a"), "RUN,PEND,PEND,PEND,PSUSP,DONE");
    assert_eq!(farm.out("bhosts -noheader -o run"), "1");
    farm.write("go", "");
    farm.await_fields("stat", "-a", "DONE,DONE,DONE,DONE,PSUSP,DONE");
}
