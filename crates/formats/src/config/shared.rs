//! lsf.shared: cluster names and resource definitions.

use model::{Better, Kind, Resource, Schema};

use super::{
    resource_kind,
    sections::{self, Row},
    yes_or_no,
};
use crate::{Error, TextFile};

/// What lsf.shared declares.
#[derive(Debug, Default)]
pub struct Shared {
    /// The clusters' names.
    pub clusters: Vec<String>,
    /// The built-in and declared resources.
    pub schema: Schema,
}

pub fn read(file: &TextFile) -> Result<Shared, Error> {
    let mut shared = Shared::default();
    for section in sections::sections(file)? {
        match section.name.as_str() {
            "CLUSTER" => {
                for row in section.rows()? {
                    shared.clusters.push(row.required("ClusterName")?.into());
                }
            }
            "RESOURCE" => {
                for row in section.rows()? {
                    shared.schema.add(resource(&row)?).map_err(|error| row.place.error(error))?;
                }
            }
            _ => {}
        }
    }
    Ok(shared)
}

fn resource(row: &Row) -> Result<Resource, Error> {
    let kind = row.parsed("TYPE", "Boolean, Numeric or String", resource_kind)?.unwrap_or(Kind::Boolean);
    let mut resource = Resource::new(row.required("RESOURCENAME")?, kind);
    resource.description = row.get("DESCRIPTION").unwrap_or_default().into();
    resource.dynamic = row.parsed("INTERVAL", "a number of seconds", |cell| cell.parse::<u32>().ok())?.is_some();
    if kind == Kind::Number {
        resource.consumable = row.parsed("CONSUMABLE", "Y or N", yes_or_no)?.unwrap_or(true);
        if row.parsed("INCREASING", "Y or N", yes_or_no)? == Some(true) {
            resource.better = Better::Less;
        }
    }
    Ok(resource)
}
