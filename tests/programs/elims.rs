//! ELIMs, well and badly behaved.

use crate::{configuration::CLUSTER, site::*, support::*};

#[test]
fn a_three_line_script_gives_a_string_that_stays_believed_and_shows_its_age() {
    let site = Site::new("", "");
    site.elim("elim.health", "echo \"2 healthy ok\n mem 7 \"\nexec sleep 600");
    site.elim("eslim.rack", "echo 1 rack r$LSF_MASTER");
    site.elim("elim.absent", "echo >> ../../starts; exit $ELIM_ABORT_VALUE");
    let master = site.start("m");
    eventually("the report is old", || {
        site.record("m").filter(|host| host["elim_age_seconds"]["elim.health"].as_f64() > Some(1.5))
    });
    site.await_matching("healthy == ok && mem == 7 && rack == rY", "m");
    assert_eq!(std::fs::read_to_string(site.folder.path().join("starts")).unwrap(), "\n");
    master.stop();
}

#[test]
fn a_setting_expires_a_silent_elim() {
    let site = Site::new("LOADSTONE_ELIM_MAX_AGE=2", "");
    site.elim("elim.health", "echo 1 healthy ok; exec sleep 600");
    let _master = site.start("m");
    site.await_matching("healthy == ok", "m");
    site.await_matching("!defined(healthy) && mem > 0", "m");
}

#[test]
fn an_elim_that_misbehaves_loses_only_its_own_values_and_is_restarted() {
    let faults = [
        ("echo 3 scratch 1; sleep 600", "did not finish a report in time"),
        ("yes 1 scratch 1", "floods"),
        ("echo rubbish; sleep 600", "where a count was due"),
        ("cat /dev/zero", "too long"),
        ("sleep 600 & kill -9 $$", "ended"),
    ];
    std::thread::scope(|scope| {
        for (fault, cause) in faults {
            scope.spawn(move || {
                let site = Site::new("LSF_ELIM_BLOCKTIME=0.3\nLSF_ELIM_RESTARTS=1", "");
                site.elim("elim.good", "echo 2 healthy ok lic many; exec sleep 600");
                site.elim(
                    "elim.bad",
                    &format!("echo 1 scratch 5; until [ -e ../../go ]; do sleep 0.05; done; {fault}"),
                );
                let _master = site.start("m");
                site.await_matching("scratch == 5 && healthy == ok", "m");
                site.write("go", "");
                site.await_log("m", &format!("{cause}; its values are unknown until it is restarted"));
                site.await_log("m", "it is not restarted");
                site.await_log("m", "`lic` is `many`, which is not a number");
                let host = eventually("its value is gone", || {
                    site.record("m").filter(|host| host["values"]["scratch"].is_null() && host["status"] == "ok")
                });
                assert!(
                    host["values"]["healthy"] == "ok"
                        && host["values"]["mem"].is_number()
                        && host["values"]["lic"].is_null(),
                    "{host}"
                );
            });
        }
    });
}

#[test]
fn an_elim_ends_with_its_agent_even_after_kill_9() {
    let site = Site::new("", "");
    site.elim("elim.pid", "echo 1 scratch $$; exec sleep 600");
    let mut master = site.start("m");
    let pid = eventually("it reports", || site.record("m")?["values"]["scratch"].as_u64());
    master.0.kill().unwrap();
    eventually("it has gone", || {
        std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty().then_some(())
    });
}

#[test]
fn a_pool_is_reported_by_its_first_live_host_and_holds_for_all_of_them() {
    let site = Site::new("", CLUSTER);
    site.elim("elim.lic", "case $LSF_RESOURCES in *lic*) echo 1 lic ${HOST#h}0;; *) exit 97;; esac; exec sleep 600");
    site.enroll("h[1-2]");
    let (_master, _second) = (site.start("m"), site.start("h2"));
    site.await_matching("bigmem && lic == 20", "h2");
    let first = site.start("h1");
    site.await_matching("bigmem && lic == 10", "h1 h2");
    site.await_matching("lic == 0 && !defined(lic)", "m");
    let shared = site.run(&["loadstone", "lsload", "-s", "lic"]).succeeded().out;
    assert!(shared.ends_with(" 10       full h1 h2\n"), "{shared}");
    drop(first);
    site.await_matching("bigmem && lic == 20", "h2");
}

#[test]
fn elims_are_found_by_the_environment_run_in_their_folder_and_cannot_report_the_impossible() {
    let site = Site::new("", "");
    let lsf_conf = std::fs::read_to_string(site.folder.path().join("conf/lsf.conf")).unwrap();
    site.write("conf/lsf.conf", lsf_conf.replace("LSF_SERVERDIR=elims\n", ""));
    site.elim("helper", "echo 3 scratch 5 ut 9510.08 mem -5");
    site.elim("elim.calls", "./helper; exec sleep 600");
    let mut agent = site.command(program("lim-agent"));
    agent.env("LSF_SERVERDIR", site.folder.path().join("conf/elims"));
    let _master = site.start_with("m", agent);
    let host = eventually("it reports", || site.record("m").filter(|host| host["values"]["scratch"] == 5));
    assert!(host["values"]["ut"].is_null() && host["values"]["mem"].is_null(), "{host}");
    site.await_log("m", "9510.08");
    site.await_log("m", "-5");
}
