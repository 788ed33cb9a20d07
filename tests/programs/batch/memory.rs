//! A job's memory is what it really takes from its host.

use super::*;

fn megabytes(farm: &Farm, field: &str, job: &str) -> Option<u32> {
    farm.fields(field, job).strip_suffix(" Mbytes")?.parse().ok()
}

/// Runs `./memory` in this mode until it has been measured many times, and gives its peak.
fn peak_of(options: &str, mode: &str, processes: usize) -> u32 {
    let farm = Farm::new();
    farm.compile("memory");
    farm.submit(&format!("{options} ./memory {mode}"));
    eventually("it has its memory", || (farm.read("ready").len() == processes).then_some(()));
    eventually("it has run for three seconds", || {
        assert_eq!(farm.fields("stat", "1"), "RUN", "{}", farm.out("bjobs -l 1"));
        let seconds: u32 = farm.fields("run_time", "1").split(' ').next()?.parse().ok()?;
        (seconds >= 3).then_some(())
    });
    farm.write("go", "");
    farm.await_fields("stat", "1", "DONE");
    megabytes(&farm, "max_mem", "1").unwrap_or(0)
}

#[test]
fn a_vfork_child_is_not_counted_beside_its_parent() {
    assert!((95..115).contains(&peak_of("-M 150", "vfork", 1)));
}

#[test]
fn a_mapping_that_thirty_workers_share_counts_once_whatever_the_limit() {
    for options in ["-M 150", "-M 5000", ""] {
        let peak = peak_of(options, "workers", 30);
        assert!((95..125).contains(&peak), "{options}: {peak}");
    }
}

#[test]
fn a_mapped_file_does_not_count() {
    assert!(peak_of("-M 30", "file", 1) < 30);
}

#[test]
fn shared_pages_do_not_use_up_a_reservation_and_bhosts_shows_what_a_job_can_have() {
    let farm = Farm::configured("", &[]);
    farm.elim("elim.mem", "echo 1 mem 4000.246; exec sleep 600");
    farm.compile("memory");
    let farm = farm.started();
    farm.await_matching("mem > 4000 && mem < 4001", "m");
    farm.submit("-R rusage[mem=3000] ./memory workers");
    eventually("its memory is reported", || megabytes(&farm, "mem", "1").filter(|&size| size > 90));
    farm.submit("-R rusage[mem=2000] true");
    eventually("the reason and bhosts give one figure", || {
        let available = farm.out("bhosts -noheader -o available_mem").replace('M', "");
        let is_right = (1050..1150).contains(&available.parse::<u32>().ok()?);
        (is_right && farm.fields("pend_reason", "2").contains(&format!("allows {available} MB"))).then_some(())
    });
    farm.write("go", "");
    farm.await_fields("stat", "-a", "DONE,DONE");
}

/// A farm whose lsf.conf says no more about memory than `settings`.
fn farm_with_only(settings: &str) -> Farm {
    let farm = Farm::configured(settings, &[]);
    let lsf_conf = farm.read("conf/lsf.conf").replace("LSF_UNIT_FOR_LIMITS=MB\nLSB_JOB_MEMLIMIT=Y\n", "");
    farm.write("conf/lsf.conf", lsf_conf);
    farm.compile("memory");
    farm.started()
}

#[test]
fn lsb_memlimit_enforce_limits_both_the_job_and_each_process() {
    let farm = farm_with_only("LSB_MEMLIMIT_ENFORCE=y");
    farm.submit("-M 20000 'ulimit -m > limit; ./memory vfork'");
    farm.await_fields("exit_reason", "1", "TERM_MEMLIMIT: job killed after reaching its memory usage limit");
    assert_eq!(farm.read("limit"), "20000\n");
}

#[test]
fn without_a_setting_a_limit_is_in_kilobytes_and_kills_only_with_an_exclamation_mark() {
    for settings in ["", "LSB_JOB_MEMLIMIT=N"] {
        let farm = farm_with_only(settings);
        farm.submit("-M 20000 'ulimit -m > limit; ./memory vfork'");
        eventually("it is seen over its limit", || megabytes(&farm, "mem", "1").filter(|&size| size > 90));
        farm.submit("-M 20MB! ./memory vfork");
        farm.await_fields("exit_reason", "2", "TERM_MEMLIMIT: job killed after reaching its memory usage limit");
        assert_eq!(farm.fields("stat", "1"), "RUN", "{settings}");
        assert_eq!(farm.await_line("limit"), "20000", "{settings}");
        farm.write("go", "");
        farm.await_fields("stat", "1", "DONE");
    }
}
