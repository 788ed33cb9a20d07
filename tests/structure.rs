//! The crates know of each other only as docs/architecture.md says.

use std::process::Command;

use itertools::Itertools;
use serde_json::Value;

fn packages() -> Vec<Value> {
    let metadata =
        Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--offline", "--format-version=1"]).output();
    serde_json::from_slice::<Value>(&metadata.unwrap().stdout).unwrap()["packages"].as_array().unwrap().clone()
}

fn list<'a>(package: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    package[key].as_array().unwrap().iter()
}

#[test]
fn each_crate_uses_just_the_crates_in_its_row_and_those_stand_above_it() {
    let rows = include_str!("../docs/architecture.md").lines().filter_map(|line| line.strip_prefix("| `crates/"));
    let rows = rows.map(|row| (row.split_once('`').unwrap().0, row.rsplit('|').nth(1).unwrap().trim())).collect_vec();
    for package in packages().iter().filter(|package| package["manifest_path"].as_str().unwrap().contains("/crates/")) {
        let short = |of: &Value| Some(of["name"].as_str()?.strip_prefix("loadstone-")?.to_string());
        let name = short(package).unwrap();
        let used = list(package, "dependencies")
            .filter(|used| used["kind"].is_null())
            .filter_map(short)
            .sorted()
            .collect_vec();
        let place = rows.iter().position(|(row, _)| *row == name).unwrap_or_else(|| panic!("{name} has no row"));
        assert_eq!(used.join(", "), rows[place].1, "{name}");
        assert!(used.iter().all(|used| rows[..place].iter().any(|(row, _)| row == used)), "{name}");
    }
}

#[test]
fn only_the_root_package_has_programs_so_that_a_bare_cargo_install_works() {
    let is_program = |target: &Value| target["kind"][0] == "bin";
    let with_programs = packages().into_iter().filter(|package| list(package, "targets").any(is_program));
    assert_eq!(with_programs.map(|package| package["name"].clone()).collect_vec(), ["loadstone"]);
}
