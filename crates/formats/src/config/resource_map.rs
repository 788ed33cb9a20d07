//! The ResourceMap section: which hosts have a resource, and which share one value of it.

use indexmap::IndexSet;
use model::{HostName, Kind, Resource, Value};

use super::{expand_ranges, reported_value};

/// One `value@[hosts]`.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    /// The value of a static resource.
    pub value: Option<Value>,
    /// In the order in which they take turns to report a dynamic one.
    pub hosts: IndexSet<HostName>,
    excepted: IndexSet<HostName>,
    /// It also has every host that no other instance names.
    takes_the_rest: bool,
    /// Its number as a pool; nothing for `default`, where each host has a value of its own.
    pub pool: Option<u32>,
}

/// The instance that `host` is in.
pub fn instance_of<'a>(instances: &'a [Instance], host: &HostName) -> Option<&'a Instance> {
    let open = || instances.iter().filter(|instance| !instance.excepted.contains(host));
    open().find(|instance| instance.hosts.contains(host)).or_else(|| open().find(|instance| instance.takes_the_rest))
}

/// Reads `5@[h1 h2] 2@[others]`.
pub fn read(resource: &Resource, location: &str) -> Result<Vec<Instance>, String> {
    let (mut instances, mut rest, name) = (Vec::<Instance>::new(), location.trim(), &resource.name);
    while !rest.is_empty() {
        let (value, list) =
            rest.split_once('[').ok_or_else(|| format!("expected `[hosts]` or `value@[hosts]`, found `{rest:.60}`"))?;
        let mut depth = 1;
        let closes = |c| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            depth == 0
        };
        let (list, after) = list.split_once(closes).ok_or("a `[` is never closed")?;
        rest = after.trim_start();
        let value = match (value.trim(), resource.dynamic) {
            ("", true) => None,
            (_, true) => {
                return Err(format!("`{name}` has an INTERVAL, so an ELIM gives its value: write just `[hosts]`"));
            }
            ("", false) if resource.kind == Kind::Boolean => Some(Value::Flag(true)),
            (value, false) => {
                let value = value
                    .strip_suffix('@')
                    .ok_or_else(|| format!("`{name}` is static, so it needs a value: write `value@[hosts]`"))?;
                Some(reported_value(resource, value.trim())?)
            }
        };
        let mut instance = Instance { value, pool: Some(instances.len() as u32), ..Instance::default() };
        for word in list.split_whitespace() {
            if ["all", "others", "default"].iter().any(|keyword| keyword.eq_ignore_ascii_case(word)) {
                instance.takes_the_rest = true;
                instance.pool.take_if(|_| word.eq_ignore_ascii_case("default"));
                continue;
            }
            let (set, pattern) = word
                .strip_prefix('~')
                .map_or((&mut instance.hosts, word), |excepted| (&mut instance.excepted, excepted));
            for host in expand_ranges(pattern)? {
                set.insert(host.parse().map_err(|error| format!("`{host}`: {error}"))?);
            }
        }
        instance.hosts.retain(|host| !instance.excepted.contains(host));
        if let Some(host) =
            instance.hosts.iter().find(|host| instances.iter().any(|earlier| earlier.hosts.contains(*host)))
        {
            return Err(format!("host `{host}` is in two instances of `{name}`"));
        }
        if instance.takes_the_rest && instances.iter().any(|earlier| earlier.takes_the_rest) {
            return Err(format!("only one instance of `{name}` can have `all`, `others` or `default`"));
        }
        instances.push(instance);
    }
    Ok(instances)
}
