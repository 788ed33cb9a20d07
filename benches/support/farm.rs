//! A farm from farm.py, which needs numpy, in tables of its own.

use std::{process::Command, sync::Arc};

use formats::{TextFile, inventory};
use model::{Kind, Resource, Schema};

use super::Scratch;

pub struct Farm {
    pub cluster: Scratch,
    pub requests: Vec<String>,
}

impl Farm {
    pub fn generate(shape: &str, size: usize) -> Self {
        let (folder, cluster, size) = (tempfile::tempdir().unwrap(), Scratch::new(), size.to_string());
        let mut generate = Command::new("python3");
        generate.arg("benches/farm.py").arg(folder.path()).args([
            "--shape",
            shape,
            "--hosts",
            &size,
            "--buckets",
            &size,
        ]);
        assert!(generate.status().unwrap().success());
        let read = |name| TextFile::read(&folder.path().join(name)).unwrap();
        // In a small farm, no host has the rarer Booleans.
        let mut schema = Schema::default();
        (0..100).for_each(|index| _ = schema.add(Resource::new(&format!("b{index}"), Kind::Boolean)).unwrap());
        schema.add(Resource::new("accept", Kind::String)).unwrap();
        let farm = inventory::read(&[read("hosts.csv")], schema, None).unwrap();
        table::import(&cluster.0, Arc::new(farm.schema), farm.hosts).unwrap();
        Farm { cluster, requests: read("requests.txt").text.lines().map(String::from).collect() }
    }

    /// A copy with each host changed.
    pub fn changed(&self, change: impl Fn(&mut model::Host, usize, &Schema)) -> Scratch {
        let (mut reader, copy) = (table::Reader::open(&self.cluster.0).unwrap(), Scratch::new());
        let snapshot = reader.refresh().unwrap();
        let mut hosts: Vec<_> = snapshot.hosts().map(|host| snapshot.host(host)).collect();
        hosts.iter_mut().enumerate().for_each(|(index, host)| change(host, index, snapshot.schema()));
        table::import(&copy.0, snapshot.roster.schema.clone(), hosts).unwrap();
        copy
    }
}
