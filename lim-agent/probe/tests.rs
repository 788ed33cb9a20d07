use model::Host;

use super::*;

const GB: u64 = 1 << 30;
const VERSION_2: [(&str, &str); 2] = [
    ("proc/self/cgroup", "0::/farm/agent\n"),
    ("proc/self/mountinfo", "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"),
];

/// A sample of a machine with 64 GB, 1 GB of it free and 60 GB available, and these other files.
fn sample(files: &[&[(&str, &str)]]) -> Host {
    let folder = tempfile::tempdir().unwrap();
    let sizes = [("MemTotal:", 64 * GB), ("MemFree:", GB), ("MemAvailable:", 60 * GB)];
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap();
    let meminfo: String = (meminfo.lines())
        .map(|line| match sizes.iter().find(|(key, _)| line.starts_with(key)) {
            Some((key, bytes)) => format!("{key} {} kB\n", bytes / 1024),
            None => format!("{line}\n"),
        })
        .collect();
    for (path, text) in files.concat().into_iter().chain([("proc/meminfo", meminfo.as_str())]) {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let Sample { fixed, load } = Probe::new(Root(folder.path().into())).sample();
    Host {
        name: "h".parse().unwrap(),
        values: fixed.into_iter().chain(LOAD_INDICES.into_iter().zip(load.map(Value::from))).collect(),
    }
}

fn numbers<const N: usize>(host: &Host, ids: [model::ResourceId; N]) -> [Option<f64>; N] {
    ids.map(|id| host.get(id).number())
}

#[test]
fn the_page_cache_counts_as_available_and_what_is_missing_is_unknown() {
    assert_eq!(numbers(&sample(&[]), [MAXMEM, MEM, R1M, UT]), [Some(65_536.0), Some(61_440.0), None, None]);
}

#[test]
fn limits_anywhere_above_the_agents_group_bound_the_host() {
    let limits = [
        ("sys/fs/cgroup/farm/agent/cpu.max", "max 100000\n"),
        ("sys/fs/cgroup/farm/agent/memory.max", "max\n"),
        ("sys/fs/cgroup/farm/cpu.max", "150000 100000\n"),
        ("sys/fs/cgroup/farm/memory.max", "4294967296\n"),
        ("sys/fs/cgroup/farm/memory.current", "3221225472\n"),
        ("sys/fs/cgroup/farm/memory.stat", "anon 1\ninactive_file 1073741824\nactive_file 1073741824\n"),
    ];
    assert_eq!(numbers(&sample(&[&VERSION_2, &limits]), [NCPUS, MAXMEM, MEM]), [1.0, 4096.0, 3072.0].map(Some));
}

#[test]
fn a_quota_of_two_cpus_gives_two() {
    let host = sample(&[&VERSION_2, &[("sys/fs/cgroup/farm/agent/cpu.max", "200000 100000\n")]]);
    assert_eq!(host.get(NCPUS).number(), Some(hardware::allowed_cpus().len().min(2) as f64));
}

#[test]
fn version_one_writes_no_limit_as_a_huge_number() {
    let version_1 = [
        ("proc/self/cgroup", "4:memory:/job\n0::/\n"),
        ("proc/self/mountinfo", "30 1 0:26 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"),
    ];
    let with_limit = |limit| sample(&[&version_1, &[("sys/fs/cgroup/memory/job/memory.limit_in_bytes", limit)]]);
    assert_eq!(with_limit("9223372036854771712\n").get(MAXMEM).number(), Some(65_536.0));
    assert_eq!(with_limit("2147483648\n").get(MAXMEM).number(), Some(2048.0));
}

#[test]
fn load_averages_keep_their_decimals() {
    let host = sample(&[&[("proc/loadavg", "0.10 0.50 2.37 1/100 7\n")]]);
    assert_eq!(numbers(&host, [R1M, R15M]), [Some(0.1), Some(2.37)]);
}
