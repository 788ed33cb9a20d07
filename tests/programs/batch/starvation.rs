//! Backfill on the live scheduler.

use super::*;

fn until(file: &str) -> String {
    format!("'{}'", UNTIL_GO.replace("-e go", &format!("-e {file}")))
}

#[test]
fn a_wide_an_exclusive_and_another_databases_job_are_not_passed_by_those_that_would_delay_them() {
    for (blocked, limit, expected) in
        [("-n 2", "-W 10", "by "), ("-x", "", "once jobs with no"), ("-R resident[db=b]", "-W 10", "by ")]
    {
        let farm = Farm::new();
        let stream = |limit, file| farm.submit(&format!("-R resident[db=a] {limit} {}", until(file)));
        let (_first, blocked) = (stream(limit, "first"), farm.submit(&format!("{blocked} -W 5 {}", until("blocked"))));
        let behind = stream(if limit.is_empty() { "" } else { "-W 20" }, "go");
        assert_eq!(farm.fields("stat", ""), "RUN,PEND,PEND");
        assert!(
            farm.out(&format!("bjobs -l {blocked}")).contains(&format!("RESERVATION:\n Expected to start {expected}"))
        );
        assert_eq!(farm.out("bhosts -noheader -o 'njobs run rsv'"), "2 1 1");
        assert!(farm.fields("pend_reason", &behind).starts_with("Reserved for a job ahead of it"));
        if !limit.is_empty() {
            farm.out("bsub -K -W 1 -R resident[db=a] true");
        }
        farm.write("first", "");
        farm.await_fields("stat", "", "RUN,PEND");
        ["blocked", "go"].into_iter().for_each(|file| _ = farm.write(file, ""));
        farm.await_fields("stat", &behind, "DONE");
    }
}

#[test]
fn a_queue_can_put_short_jobs_first() {
    let farm =
        Farm::configured("", &[("lsb.queues", "Begin Queue\nQUEUE_NAME = q\nJOB_ORDER = short-first\nEnd Queue\n")])
            .started();
    farm.submit(&format!("-n 2 {}", until("go")));
    ["-W 600", "-W 10", "-W 600 -We 2"]
        .into_iter()
        .for_each(|limit| _ = farm.submit(&format!("-n 2 {limit} 'echo $LSB_JOBID >> order'")));
    farm.write("go", "");
    farm.await_fields("stat", "", "");
    assert_eq!(farm.read("order"), "4\n3\n2\n");
}
