//! Five thousand jobs, beside a bad host, while daemons are killed, connections are cut and the configuration changes.

use std::time::Duration;

use itertools::Itertools;

use super::*;
use crate::relay::Relay;

const BATCHES: u32 = 250;
const ELEMENTS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fault {
    KillScheduler,
    KillMaster,
    KillMember,
    CutConnections,
    /// They are stopped, their agent is killed, and they go on only after the next fault.
    StopSupervisors,
    /// The queue `spare` and the resource `bigmem` are removed, or put back.
    Reconfigure,
}

const FAULTS: [Fault; 6] = [
    Fault::KillScheduler,
    Fault::KillMaster,
    Fault::KillMember,
    Fault::CutConnections,
    Fault::StopSupervisors,
    Fault::Reconfigure,
];

fn write_configuration(farm: &Farm, has_extras: bool) {
    let queue = |name| format!("Begin Queue\nQUEUE_NAME = {name}\nEnd Queue\n");
    if has_extras {
        farm.batch_file("lsb.queues", &(queue("normal") + &queue("spare")));
        farm.write("conf/lsf.shared", SHARED);
    } else {
        farm.batch_file("lsb.queues", &queue("normal"));
        farm.write("conf/lsf.shared", SHARED.replace("bigmem", "other"));
    }
}

/// `h1` is behind the relay.
fn start_agent(farm: &Farm, host: &str) -> Option<Daemon> {
    let mut command = farm.command(program("lim-agent"));
    if host == "h1" {
        command.env("LSF_ENVDIR", farm.folder.path().join("relayed"));
    }
    Some(farm.start_with(host, command))
}

/// Submits every batch from another thread, which gives their numbers.
fn submit_all(farm: &Farm) -> std::thread::JoinHandle<Vec<String>> {
    let command_for = |batch: u32| {
        let job = format!("echo {batch} $LSB_JOBINDEX >> ../../../ran; exit $((LSB_JOBINDEX % 3))");
        let line = format!("bsub -q normal -J 'b{batch}[1-{ELEMENTS}]' -R rusage[mem=1] -cwd on/%H/work '{job}'");
        farm.command_on(if batch.is_multiple_of(10) { "h1" } else { "m" }, &line)
    };
    let commands = (0..BATCHES).map(command_for).collect_vec();
    std::thread::spawn(move || {
        commands.into_iter().map(|mut command| number_in(&Ran::of(&mut command).succeeded().out)).collect()
    })
}

#[test]
fn every_acknowledged_job_runs_exactly_once_whatever_is_killed_cut_stopped_or_removed() {
    let hosts = "Begin Host\nHOST_NAME MXJ\ndefault 4\nEnd Host\n";
    let mut farm = Farm::configured("LOADSTONE_REMOTE_ROOT=Y", &[("lsb.hosts", hosts)]);
    write_configuration(&farm, true);
    farm = farm.started();
    farm.enroll("h1");
    farm.enroll("bad");
    farm.write("on/bad", "a file where the working folder should be");
    let relay = Relay::new(&farm);
    let mut member = start_agent(&farm, "h1");
    let _bad = start_agent(&farm, "bad");
    farm.await_host("h1", "ok");
    farm.await_host("bad", "ok");

    // These three rest on what the reconfigurations remove: one runs throughout, and two wait.
    let extra = |options| farm.submit(&format!("-q spare -m m -R '!bigmem rusage[mem=1]' {options}"));
    farm.await_fields("stat", &extra(format!("'echo runs >> extra; {UNTIL_GO}'")), "RUN");
    extra("-w 1 -J 'after[1-2]' 'echo waited >> extra'".into());
    let submitter = submit_all(&farm);

    let seed = std::env::var("LOADSTONE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut faults = Vec::new();
    let mut stopped = Vec::new();
    let mut has_extras = true;
    let total = (BATCHES * ELEMENTS) as usize;
    let started = |farm: &Farm| farm.read("ran").lines().count();
    // Stopped supervisors may hold the last few jobs.
    let last_fault = total - 10;
    while started(&farm) < last_fault {
        // Faults come by the work done, so there are as many on any machine.
        let next = last_fault.min(started(&farm) + rng.usize(1..150));
        eventually("more jobs have run", || (started(&farm) >= next).then_some(()));
        std::thread::sleep(Duration::from_micros(rng.u64(..2000)));
        for pid in stopped.drain(..) {
            send(pid, Signal::SIGCONT);
        }
        let fault = rng.choice(FAULTS).unwrap();
        match fault {
            Fault::KillScheduler => farm.start_scheduler(),
            Fault::KillMaster => {
                farm.master = None;
                farm.master = start_agent(&farm, "m");
            }
            Fault::KillMember => {
                drop(member);
                member = start_agent(&farm, "h1");
            }
            Fault::CutConnections => relay.cut(),
            Fault::StopSupervisors => {
                stopped = farm.supervisors().iter().rev().take(2).map(|supervisor| supervisor.pid).collect();
                for &pid in &stopped {
                    send(pid, Signal::SIGSTOP);
                }
                drop(member);
                member = start_agent(&farm, "h1");
            }
            Fault::Reconfigure => {
                has_extras = !has_extras;
                reconfigure(&farm, has_extras);
            }
        }
        faults.push(fault);
    }
    for pid in stopped {
        send(pid, Signal::SIGCONT);
    }
    let numbers = submitter.join().unwrap();
    farm.await_fields("stat", "", "RUN,PEND,PEND");
    reconfigure(&farm, true);
    farm.write("go", "");
    farm.await_fields("stat", "", "");
    assert_eq!(farm.read("extra"), "runs\nwaited\nwaited\n");

    let all = (0..BATCHES).cartesian_product(1..=ELEMENTS);
    let ran = farm.read("ran");
    assert!(
        ran.lines().sorted().eq(all.clone().map(|(batch, index)| format!("{batch} {index}")).sorted()),
        "{:?}",
        ran.lines().duplicates().collect_vec()
    );
    let outcomes = farm.fields("jobid job_name stat exit_code", "-a -q normal");
    for (found, (batch, index)) in outcomes.split(',').zip_eq(all) {
        let ending = ["DONE -", "EXIT 1", "EXIT 2"][index as usize % 3];
        assert_eq!(found, format!("{} b{batch}[{index}] {ending}", numbers[batch as usize]));
    }
    assert_eq!(farm.out("bhosts -noheader -o 'njobs reserved_mem'"), "0 0M\n0 0M\n0 0M");
    let counts = faults.iter().counts();
    assert!(FAULTS.iter().all(|fault| counts.get(fault) > Some(&2)), "{counts:?}");
    assert!(!farm.fields("jobid", "-a -m h1").is_empty() && farm.read("sched.log").contains("`bad`"));
}

fn reconfigure(farm: &Farm, has_extras: bool) {
    write_configuration(farm, has_extras);
    eventually("the master has read its files", || (farm.lsf("lsadmin reconfig").code == Some(0)).then_some(()));
    farm.out("badmin reconfig");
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
