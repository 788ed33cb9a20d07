//! Programs of other releases, played by the test on the real sockets.

use std::os::unix::{
    net::{UnixListener, UnixStream},
    process::CommandExt,
};

use jobs::protocol::{AgentReport, Greeting, Request};
use rpc::frames;
use serde_json::{Value, json};
use shm::{FileId, Namespace};

use super::*;

fn names(farm: &Farm) -> Namespace {
    Namespace::new(&farm.cluster, None).unwrap()
}

/// The next report that is not about a job's use or its start.
fn next_answer(agent: &UnixStream) -> AgentReport {
    loop {
        let report = frames::receive(agent).unwrap();
        if !matches!(report, AgentReport::Usage { .. } | AgentReport::Started { .. }) {
            return report;
        }
    }
}

#[test]
fn the_scheduler_ignores_an_unknown_field_and_answers_an_unknown_request() {
    let farm = Farm::new();
    farm.out("bsub -K true");
    let ask = |request: Value| {
        let stream = names(&farm).connect(cli::SCHEDULER_SOCKET).unwrap();
        frames::send(&stream, &json!({"version": 9, "request": request, "colour": "blue"})).unwrap();
        frames::receive::<Result<(), String>>(&stream).unwrap()
    };
    assert_eq!(ask(json!({"Wait": {"number": 1, "patience": [1, 2]}})), Ok(()));
    let refusal = ask(json!({"Migrate": {"number": 1}})).unwrap_err();
    assert!(refusal.contains("cannot read the message `Migrate` of protocol version 9"), "{refusal}");
}

#[test]
fn an_agent_ignores_an_unknown_field_and_answers_an_unknown_order_and_its_job_runs_on() {
    let mut farm = Farm::new();
    farm.submit(&format!("'trap \"echo got > signal\" USR1; echo > ready; {UNTIL_GO}'"));
    farm.await_line("ready");
    farm.scheduler = None;

    let socket = names(&farm).path(FileId::random(), cli::SCHEDULER_SOCKET);
    let (agent, _) = UnixListener::bind(&socket).unwrap().accept().unwrap();
    let greeting: Greeting = frames::receive(&agent).unwrap();
    let Request::RegisterAgent(hello) = greeting.request else { panic!("{greeting:?}") };
    let attempt = hello.attempts[0].id;
    frames::send(&agent, &json!({"Checkpoint": {"attempt": attempt, "folder": "here"}})).unwrap();
    let AgentReport::NotUnderstood(order) = next_answer(&agent) else { panic!("another answer") };
    assert_eq!((order.kind.as_deref(), order.attempt), (Some("Checkpoint"), Some(attempt)));
    farm.await_log("m", "cannot read the message `Checkpoint` about job 1");
    frames::send(&agent, &json!({"Signal": {"attempt": attempt, "signal": libc::SIGUSR1, "why": "new"}})).unwrap();
    farm.await_line("signal");

    fs::remove_file(socket).unwrap();
    drop(agent);
    farm.start_scheduler();
    farm.write("go", "");
    farm.await_fields("stat", "1", "DONE");
}

#[test]
fn a_supervisor_that_cannot_be_understood_is_left_alone_and_named() {
    let mut farm = Farm::new();
    farm.master = None;
    let socket = names(&farm).path(FileId::random(), &spool_role("m"));
    let listener = UnixListener::bind(&socket).unwrap();
    farm.write("supervise", UNTIL_GO);
    let mut old = Daemon(farm.command("sh").arg0("job-supervisor").arg("supervise").arg(&socket).spawn().unwrap());

    farm.master = Some(farm.start("m"));
    let (agent, _) = listener.accept().unwrap();
    frames::send(&agent, &[1, 2, 3]).unwrap();
    farm.await_log("m", &format!("the supervisor with process ID {} is of another release", old.0.id()));
    farm.out("bsub -K true");
    assert!(old.0.try_wait().unwrap().is_none());
}
