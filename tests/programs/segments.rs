//! Segments that are missing, damaged, someone else's, or too large for /dev/shm.

use std::{
    fs::{self, File, Permissions},
    os::unix::{
        fs::{FileExt, PermissionsExt},
        process::CommandExt,
    },
};

use crate::support::*;

const FARM: &str = "host,mem,rack,resources\na,1,r1,gpu\nb,2,r2,\n";

fn overwrite(sandbox: &Sandbox, role: &str, word: u64, value: u64) {
    File::options()
        .write(true)
        .open(sandbox.segment(role))
        .unwrap()
        .write_all_at(&value.to_le_bytes(), 8 * word)
        .unwrap();
}

#[test]
fn each_kind_of_damage_is_named_and_a_new_import_mends_it() {
    let sandbox = Sandbox::new();
    sandbox.run(&["shmtool", "hosts"]).failed_with("has no tables");
    let cases: [(&dyn Fn(), &str); 7] = [
        (&|| fs::write(sandbox.segment("info"), "something else").unwrap(), "is not a Loadstone segment"),
        (&|| overwrite(&sandbox, "info", 1, 99), "has layout version 99"),
        (&|| overwrite(&sandbox, "info", 6, 1 << 40), "checksum is wrong"),
        (&|| overwrite(&sandbox, "hosts", 17, 1000), "more hosts than it can hold"),
        (
            &|| File::options().write(true).open(sandbox.segment("load")).unwrap().set_len(64).unwrap(),
            "its size has changed",
        ),
        (&|| fs::remove_file(sandbox.segment("load")).unwrap(), "its load segment is gone"),
        (&|| fs::set_permissions(sandbox.segment("hosts"), Permissions::from_mode(0o666)).unwrap(), "is not trusted"),
    ];
    for (damage, cause) in cases {
        sandbox.import(FARM).succeeded();
        sandbox.run(&["shmtool", "check"]).succeeded();
        damage();
        sandbox.run(&["shmtool", "check"]).failed_with(cause);
        sandbox.run(&["sched", "match", "-"]).failed_with(cause);
        sandbox.run(&["shmtool", "segments"]).succeeded();
    }
    sandbox.run(&["shmtool", "remove"]).succeeded();
    assert!(sandbox.files().is_empty());
}

#[test]
fn no_damaged_word_makes_a_reader_panic_and_check_finds_some() {
    let sandbox = Sandbox::with_hosts(FARM);
    let (names, mut random) = (shm::Namespace::new(&sandbox.cluster, None).unwrap(), fastrand::Rng::with_seed(1));
    let mut found = 0;
    for role in ["info", "hosts", "load"] {
        let sound = fs::read(sandbox.segment(role)).unwrap();
        for (word, bytes) in (0..).zip(sound.as_chunks().0) {
            for value in [0, u64::MAX, random.u64(..), random.u64(..40), u64::from_le_bytes(*bytes)] {
                overwrite(&sandbox, role, word, value);
                let read = table::Reader::open(&names).and_then(|mut reader| {
                    reader
                        .refresh()
                        .map(|snapshot| snapshot.hosts().map(|host| snapshot.host(host)).collect::<Vec<_>>())
                });
                let checked = table::check(&names);
                assert!(read.is_ok() || checked.is_err(), "check missed word {word} of {role}");
                found += usize::from(checked.is_err());
            }
        }
    }
    assert!(found > 100 && table::check(&names).unwrap() == 2);
}

#[test]
fn an_agent_replaces_damaged_tables() {
    let sandbox = Sandbox::new();
    drop((sandbox.agent("h1"), sandbox.await_status("h1", "ok")));
    (8..20).for_each(|word| overwrite(&sandbox, "hosts", word, 0x0101_0101_0101_0101));
    let _agent = sandbox.agent("h2");
    sandbox.await_status("h2", "ok");
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_full_dev_shm_is_an_error_that_loses_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("small.csv", FARM);
    sandbox.write("large.csv", (0..5000).fold("host\n".to_string(), |text, host| format!("{text}h{host}\n")));
    let in_small_shm = |script: &str| {
        let script = format!("mount -t tmpfs -o size=256k none /dev/shm && {script}");
        Ran::of(sandbox.command("unshare").args(["-rm", "sh", "-c", &script]).env("BIN", program("")))
    };
    let ran = in_small_shm(
        "$BIN/lim-agent import small.csv; $BIN/lim-agent import large.csv; echo $?; $BIN/shmtool check; ls /dev/shm | wc -l",
    );
    assert!(
        ran.err.contains("/dev/shm is full") && ran.out.contains("\n1\n") && ran.out.ends_with("hold 2 hosts.\n3\n"),
        "{ran:#?}"
    );
}

#[test]
#[ignore = "needs root"]
fn other_users_can_read_but_neither_forge_nor_block_tables() {
    let sandbox = Sandbox::new();
    fs::set_permissions(&sandbox.folder, Permissions::from_mode(0o755)).unwrap();
    sandbox.write("forged.csv", "host\nforged\n");
    // The build folder may be closed to other users.
    for name in ["lim-agent", "shmtool"] {
        Ran::of(sandbox.command("cp").arg(program(name)).arg(".")).succeeded();
    }
    let as_nobody = |words: &[&str]| {
        Ran::of(sandbox.command(sandbox.folder.path().join(words[0])).args(&words[1..]).uid(NOBODY).gid(NOBODY))
    };
    as_nobody(&["lim-agent", "import", "forged.csv"]).succeeded();
    sandbox.run(&["shmtool", "hosts"]).failed_with("belong to uid 65534, which is not trusted");
    sandbox.import(FARM).succeeded();
    assert_eq!(sandbox.matching("1"), "a b");
    assert_eq!(as_nobody(&["shmtool", "hosts", "--json"]).succeeded().records().len(), 2);
    as_nobody(&["shmtool", "remove"]).failed_with("not permitted");
    assert_eq!(sandbox.matching("1"), "a b");
}
