//! lsf.shared: cluster names, host types and models, and resource definitions.

use model::{Better, HostModel, Kind, Resource, Schema};

use super::{
    sections::{self, Row},
    yes_or_no,
};
use crate::{Error, TextFile};

/// What lsf.shared declares.
#[derive(Clone, Debug, Default)]
pub struct Shared {
    /// The clusters' names.
    pub clusters: Vec<String>,
    /// The built-in and declared resources.
    pub schema: Schema,
    /// The sections that mean nothing to us.
    pub ignored: Vec<String>,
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
            "HOSTTYPE" => {
                for row in section.rows()? {
                    shared.schema.about.types.push(row.required("TYPENAME")?.into());
                }
            }
            "HOSTMODEL" => {
                for row in section.rows()? {
                    shared.schema.about.models.push(model(&row)?);
                }
            }
            other => shared.ignored.push(format!("section {other}")),
        }
    }
    Ok(shared)
}

fn model(row: &Row) -> Result<HostModel, Error> {
    let speed = |cell: &str| cell.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor > 0.0);
    Ok(HostModel {
        name: row.required("MODELNAME")?.into(),
        cpu_factor: row.parsed("CPUFACTOR", "a number above 0", speed)?.unwrap_or(1.0),
        architectures: row.get("ARCHITECTURE").unwrap_or_default().split_whitespace().map(Into::into).collect(),
    })
}

fn resource(row: &Row) -> Result<Resource, Error> {
    let kind = row
        .parsed("TYPE", "Boolean, Numeric or String", crate::inventory::cells::resource_kind)?
        .unwrap_or(Kind::Boolean);
    let mut resource = Resource::new(row.required("RESOURCENAME")?, kind);
    resource.description = row.get("DESCRIPTION").unwrap_or_default().into();
    let interval = row.parsed("INTERVAL", "a number of seconds", |cell| cell.parse().ok())?;
    (resource.dynamic, resource.interval) = (interval.is_some(), interval.unwrap_or(0));
    if kind == Kind::Number {
        resource.consumable = row.parsed("CONSUMABLE", "Y or N", yes_or_no)?.unwrap_or(true);
        if row.parsed("INCREASING", "Y or N", yes_or_no)? == Some(true) {
            resource.better = Better::Less;
        }
    }
    Ok(resource)
}
