//! `lim-agent import`, and `shmtool export` back into it.

use serde_json::json;

use crate::support::*;

const CLEAN: &str = "host,mem,ut,rack,disk,resources\nh1,8000,0.29,r1,2048,gpu fast\nh2,,0.5,r2,1234.5,\n";

#[test]
fn csv_gets_kinds_and_defaults() {
    let sandbox = Sandbox::new();
    let printed = sandbox.import("node,slots,disk,rack\nh1,4,2G,r1\nh2,-,N/A,\n").succeeded().out;
    assert!(
        printed.contains("disk    static number, more is better") && printed.contains("rack    static string"),
        "{printed}"
    );
    let values = json!({"slots": 4, "ncpus": 1, "cpuf": 1, "maxslots": 4, "disk": 2048, "rack": "r1"});
    assert_eq!(sandbox.hosts()[0], json!({"host": "h1", "status": "ok", "values": values, "resources": []}));
    assert_eq!(sandbox.matching("disk < 1 || !(disk >= 1) || rack != r1 || slots == 1"), "");
}

#[test]
fn clients_and_unavail_hosts_in_any_letter_case_do_not_match() {
    assert_eq!(Sandbox::with_hosts("host,status,server\na,OK,yes\nb,Unavail,yes\nc,,No\n").matching("1"), "a");
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    let expected = Sandbox::with_hosts(CLEAN).hosts();
    let utf16: Vec<u8> =
        format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("Our farm,,,,,\n\n{}\n,,,,,\n", CLEAN.replace(',', " , ")),
        "sep=;\nHost Name;MEM;ut;rack;disk;Resources\nh1;8.000;0,29;r1;2 GB;gpu, fast\nh2;n/a;50%;r2;1.234,5\n".into(),
        ",resources,disk,rack,ut,mem,hostname\n0,gpu fast,\"2,048\",r1,29%,8000M,h1\n1,,1234.5,r2,0.5,-,h2\n".into(),
    ];
    for contents in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let sandbox = Sandbox::new();
        sandbox.import(&contents).succeeded();
        assert_eq!(sandbox.hosts(), expected, "{}", String::from_utf8_lossy(&contents));
    }
}

#[test]
fn a_bad_file_names_its_place_and_leaves_the_old_import_whole() {
    let sandbox = Sandbox::with_hosts(CLEAN);
    let before = sandbox.hosts();
    for (contents, cause) in [
        (&b"host,disk\na,1\n\nb,l2\nc,3\n"[..], "hosts.csv:4: `disk` is `l2` here but a number in 2 other rows"),
        (b"host,mem\na,lots\n", "hosts.csv:2: `mem` is `lots`, which is not a number"),
        (b"host,mem\na,1\nA,2\n", "hosts.csv:3: host `A` is on line 2 too"),
        (b"host,mem\na,1,2\n", "hosts.csv:2: this row has 3 cells"),
        (b"host;mem\na;8.000\n", "could be 8 or 8000"),
        (b"host,mem,mem\na,1,2\n", "hosts.csv:1: column 3: `mem` repeats"),
        (b"host,rack\na,\"r1\nb,r2\n", "hosts.csv:2: a quote that opens in this row is never closed"),
        (b"host,rack\na,z\xfcrich\n", "hosts.csv:2: `rack` is `z\u{fffd}rich`, which is not valid UTF-8"),
        (b"host,resources\na,mem\n", "`mem` is a number"),
        (b"h1,8,16\nh2,8,16\n", "does the file have a header?"),
        (b"host,cpu\na,64\n", "call it `ncpus` or `r1m`"),
        (b"host,ut\na,45\n", "write 45% for a percentage"),
        (b"host,ncpus\na,4G\n", "this is not a size"),
        (b"host,mem,ut\na,1,0\nb,2", "was it cut off?"),
        (b"host,mem\na,1\nTotal,1\n", "a row of totals"),
        (b"host,mem\n", "no hosts"),
        (b"", "empty"),
    ] {
        sandbox.import(contents).failed_with(cause);
    }
    assert_eq!(sandbox.hosts(), before);
    sandbox.import("host\nother\n").succeeded();
    assert_eq!((sandbox.matching("1").as_str(), sandbox.files().len()), ("other", 3));
}

const LSINFO: &str = "\
$ lsinfo
RESOURCE_NAME   TYPE   ORDER  DESCRIPTION
r15s          Numeric   Inc   15-second CPU run queue length
temp          Numeric   Inc   Inlet temperature
osver          String   N/A   Release
bigmem        Boolean   N/A   Large memory
unused        Boolean   N/A   Nobody has it

TYPE_NAME
X86_64
";
const LSHOSTS: &str = "\
HOST_NAME      type    model  cpuf ncpus maxmem maxswp server RESOURCES
compute-a-0  X86_64   PC6000   2.0     8   1.5G      -    Yes (linux !bigmem)
b            X86_64   PC6000   1.0     4   900M     1G    Dyn ()
c            X86_64   PC6000   1.0     -      -      -    Yes (linux)
";
const LSLOAD: &str = "\
HOST_NAME               status  r15s   r1m  r15m   ut    pg    io  ls    it   tmp   swp   mem  temp osver
compute-a-0001            busy   0.0*12.5    0.5  38%   0.0 4e+04   0     1   76G    0M    1G  30.0  7.10
b                           ok   0.0   1.0   0.5   1%   0.0     0   0     1   76G    0M  603M  20.0     -
c                      unavail
";
const BHOSTS: &str = "\
HOST_NAME          STATUS       JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV
compute-a-0001     ok              -      8      3      3      0      0      0
b                  closed          -      4      4      4      0      0      0
c                  unavail         -      -      0      0      0      0      0
";

#[test]
fn saved_lsf_output_is_joined_by_host_name() {
    let sandbox = Sandbox::new();
    let files = [("lsload", LSLOAD), ("bhosts", BHOSTS), ("lshosts", LSHOSTS), ("lsinfo", LSINFO)];
    files.iter().for_each(|(name, text)| drop(sandbox.write(name, text)));
    sandbox.run(&["lim-agent", "import", "lsload", "bhosts", "lshosts", "lsinfo"]).succeeded();
    let all =
        "bigmem && status == busy && ut == 0.38 && io == 40000 && maxmem == 1536 && slots == 5 && osver == '7.10'";
    assert_eq!(sandbox.matching(all), "compute-a-0001");
    assert_eq!(sandbox.matching("!unused && slots == 0 && status == ok"), "b");
    assert_eq!(sandbox.matching("(bigmem || !bigmem) order[temp]"), "b compute-a-0001");
    assert_eq!([sandbox.matching("linux"), sandbox.matching("status == unavail")], ["", "c"]);

    let hosts = sandbox.hosts();
    sandbox.import([LSINFO, LSHOSTS, LSLOAD, BHOSTS].concat()).succeeded();
    assert_eq!(sandbox.hosts(), hosts);
}

#[test]
fn names_that_lsf_cut_alike_suggest_the_wide_form() {
    let sandbox = Sandbox::new();
    sandbox.import(LSHOSTS.replace("b          ", "compute-a-0")).failed_with("save its output with -w");
    sandbox
        .import([LSHOSTS, &LSLOAD.replace("b             ", "compute-a-0002")].concat())
        .failed_with("could be `compute-a-0001` or `compute-a-0002`");
}

#[test]
fn the_configuration_declares_kinds_and_units() {
    let sandbox = Sandbox::new();
    sandbox.write("conf/lsf.conf", "# ours\nLSF_UNIT_FOR_LIMITS=\"GB\"\n");
    let resources = "Begin Resource\nRESOURCENAME TYPE INTERVAL INCREASING DESCRIPTION\nosver String () () (The release)\ntemp Numeric 60 Y (Heat)\nEnd Resource\n";
    sandbox.write("conf/lsf.shared", resources);
    sandbox.import("host,osver,temp,mem\na,7.10,30,8192\nb,7.1,20,2048\n").succeeded();
    assert_eq!(
        ["osver == 7.10", "order[temp]", "mem > 4", "mem == 2048MB"].map(|text| sandbox.matching(text)),
        ["a", "b a", "a", "b"]
    );
}

#[test]
fn an_export_reads_back_to_the_same_values_and_holds_no_formula() {
    let header =
        "host,mem,slots,code:string,heat:increasing,up:boolean:dynamic,none:boolean,host:string,note,resources";
    let sandbox = Sandbox::with_hosts(&format!(
        "{header}\na,0.1,,007,-1e-7,no,,x,=SUM(A1),!big\nb,9007199254740992,3,'-,(),,,y,\"two, \"\"q\"\"\",\n"
    ));
    let (export, copy) = (sandbox.run(&["shmtool", "export"]).succeeded().out, Sandbox::new());
    assert!(export.contains(",'=SUM(A1),"), "{export}");
    copy.import(&export).succeeded();
    assert_eq!(copy.hosts(), sandbox.hosts());
    assert_eq!(copy.hosts()[0]["values"]["code"], "007");
    assert_eq!(copy.json(&["shmtool", "resources"]).len(), sandbox.json(&["shmtool", "resources"]).len());
    assert_eq!(
        ["!up && big", "heat == 0 && !defined(heat)", "!none && defined(big) || 1 order[-heat]"]
            .map(|text| copy.matching(text)),
        ["a", "b", "b a"]
    );
}

#[test]
fn a_column_of_names_that_holds_something_else_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.import("ncpus,node\n8,a\n").failed_with("`ncpus` is a resource");
    sandbox.import("host\nnode[1-2]\n").failed_with("looks like a range");
    sandbox.import("host\na\na\u{200b}\n").failed_with("cannot contain '\\u{200b}'");
}

#[test]
fn saved_bhosts_output_with_chosen_fields_gives_slots() {
    for text in ["HOST_NAME|STATUS|JL_U|MAX|NJOBS|RUN\nh1|ok|-|64|60|60\n", "Host Name,Max,NJobs\nh1,64.0,60.0\n"] {
        let sandbox = Sandbox::with_hosts(text);
        assert_eq!(sandbox.matching("maxslots == 64 && slots == 4"), "h1");
        sandbox.run(&["shmtool", "hosts", "-R", "NJOBS > 0"]).failed_with("no resource is called `NJOBS`");
    }
}

#[test]
fn the_host_column_can_be_named_and_the_error_suggests_that() {
    let sandbox = Sandbox::new();
    sandbox.import("site,rack,mem,node_name\na,r1,10,n1\na,r1,20,n2\n").failed_with("with --host-column");
    sandbox.run(&["lim-agent", "import", "hosts.csv", "--host-column", "node_name"]).succeeded();
    assert_eq!(sandbox.matching("mem > 15 && site == a"), "n2");
    sandbox.import("host,delay_µs\nn1,4\n").failed_with("`µ`");
}
