//! The index of lsb.hosts, against reading its rows one by one.

use fastrand::Rng;
use model::{
    HostRows,
    policy::{HostRule, ListItem, NameList, Policy},
};

const HOSTS: [&str; 7] = ["a1", "a2", "a3", "b1", "b2", "b3", "c1"];

fn list(rng: &mut Rng, groups: usize) -> NameList {
    let others = ["a1", "a2", "b1", "a*", "*2", "all", "fast", "default"].map(String::from);
    let words = Vec::from_iter((0..groups).map(|group| format!("g{group}")).chain(others));
    let length = rng.usize(1..4);
    let item = |_| ListItem { name: rng.choice(&words).unwrap().into(), is_excluded: rng.u8(..4) == 0, preference: 0 };
    NameList((0..length).map(item).collect())
}

#[test]
fn a_hosts_row_is_the_first_that_names_it_or_else_holds_it_or_else_names_its_kind() {
    for mut rng in (0..3000).map(Rng::with_seed) {
        let policy = Policy {
            host_groups: (0..3).map(|group| (format!("g{group}").into(), list(&mut rng, group))).collect(),
            host_rules: (0..rng.usize(..5)).map(|_| (list(&mut rng, 3), HostRule::default())).collect(),
            ..Policy::default()
        };
        let (rows, lists) = (HostRows::new(&policy), || policy.host_rules.iter().map(|(list, _)| list));
        let naming = |name| lists().position(|list| list.0.iter().any(|item| item.name == name && !item.is_excluded));
        for host in HOSTS {
            let holding = lists().position(|list| list.holds(host, &policy.host_groups));
            let expected = naming(host).or(holding).or(naming("fast")).or(naming("default"));
            let found = rows.row_of(&host.to_uppercase().parse().unwrap(), [Some("Fast"), None]);
            assert_eq!(found, expected, "{host} in {policy:?}");
        }
    }
}
