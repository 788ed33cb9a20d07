//! lsf.cluster.NAME

use indexmap::IndexMap;
use model::{HostName, Kind, ResourceId, Schema, Text, TimeWindows, Value, bookkeeping::Note, builtin};

use super::{
    Conf, Site, expand_ranges, read_if_there, reported_value,
    resource_map::{self, Instance},
    sections::{self, Row},
    yes_or_no,
};
use crate::{Error, text_file::Place};

#[derive(Clone, Debug, Default)]
pub struct ClusterFile {
    pub administrators: Vec<Text>,
    pub parameters: Conf,
    /// The static values that each row gives, thresholds and windows among them.
    pub hosts: IndexMap<HostName, Vec<(ResourceId, Value)>, ahash::RandomState>,
    pub map: IndexMap<ResourceId, Vec<Instance>>,
    /// Where each row of the Host section stands, by its first host, and each row of the ResourceMap.
    pub(super) host_rows: Vec<(Place, HostName)>,
    pub(super) map_rows: Vec<(Place, ResourceId)>,
    /// The sections and columns that mean nothing to us.
    pub ignored: Vec<String>,
    /// About the resources that are left out because lsf.shared does not declare them.
    pub warnings: Vec<String>,
}

impl ClusterFile {
    /// Many sites name `mg` or the like on every row, so each resource is warned of once.
    fn leave_out(&mut self, row: &Row, fault: &str) {
        if !self.warnings.iter().any(|warning| warning.ends_with(fault)) {
            self.warnings.push(format!("{}: left out, since {fault}", row.place));
        }
    }

    pub fn first_server(&self) -> Option<HostName> {
        let is_client = |values: &[(ResourceId, Value)]| values.contains(&(builtin::SERVER, Value::Flag(false)));
        self.hosts.iter().find(|(_, values)| !is_client(values)).map(|(name, _)| name.clone())
    }
}

/// Reads the file, if there is one, and notes in `schema` which resources are exclusive or shared.
pub fn read(site: &Site, schema: &mut Schema) -> Result<ClusterFile, Error> {
    let mut cluster = ClusterFile::default();
    let Some(file) = site.cluster_name().map_or(Ok(None), |name| read_if_there(&site.cluster_path(name)))? else {
        return Ok(cluster);
    };
    for section in sections::sections(&file)? {
        match section.name.as_str() {
            "CLUSTERADMINS" => {
                for line in &section.lines {
                    cluster.administrators.extend(
                        line.setting()?
                            .value
                            .split([' ', '\t', '(', ')'])
                            .filter(|name| !name.is_empty())
                            .map(Text::from),
                    );
                }
            }
            "PARAMETERS" => cluster.parameters.add(&section.lines)?,
            "HOST" => section.rows()?.iter().try_for_each(|row| add_hosts(row, schema, &mut cluster))?,
            "RESOURCEMAP" => section.rows()?.iter().try_for_each(|row| add_mapping(row, schema, &mut cluster))?,
            other => cluster.ignored.push(format!("section {other}")),
        }
    }
    Ok(cluster)
}

fn declared(name: &str, schema: &Schema) -> Result<ResourceId, String> {
    schema.find(name).filter(|&id| !id.is_builtin() && !schema[id].internal).ok_or_else(|| {
        let nearest = model::nearest(name, schema.site_resources().iter().map(|resource| resource.name.as_str()));
        format!(
            "lsf.shared declares no resource called `{name}`{}",
            nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
        )
    })
}

fn add_hosts(row: &Row, schema: &mut Schema, cluster: &mut ClusterFile) -> Result<(), Error> {
    let (pattern, mut values) = (row.required("HOSTNAME")?, Vec::new());
    for (column, cell) in &row.cells {
        let mut read_cell = || -> Result<(), String> {
            match column.to_ascii_uppercase().as_str() {
                "HOSTNAME" => {}
                "MODEL" | "TYPE" | "SERVER" | "ND" | "REXPRI" if cell == "!" => {}
                "SERVER" => {
                    values.push((builtin::SERVER, Value::Flag(yes_or_no(cell).ok_or("server must be 1 or 0")?)))
                }
                "RESOURCES" => {
                    for word in cell.split_whitespace() {
                        // To leave out an exclusive resource would open its host to every job.
                        match declared(word.split('=').next().unwrap_or(word), schema) {
                            Err(fault) if !word.starts_with('!') => cluster.leave_out(row, &fault),
                            _ => values.push(host_resource(word, schema)?),
                        }
                    }
                }
                "RUNWINDOW" => {
                    cell.parse::<TimeWindows>()
                        .map_err(|()| format!("`{cell}` is not a list of windows such as 20:00-8:30"))?;
                    values.push((
                        Note::RunWindow.declare(schema).map_err(|error| error.to_string())?,
                        cell.as_str().into(),
                    ));
                }
                upper => match schema
                    .find(column)
                    .or_else(|| schema.find(&if upper == "ND" { "ndisks".into() } else { upper.to_ascii_lowercase() }))
                {
                    Some(id @ (builtin::MODEL | builtin::TYPE | builtin::NDISKS | builtin::REXPRI)) => {
                        values.push((id, reported_value(&schema[id], cell)?))
                    }
                    Some(id) if schema[id].is_load_index() => {
                        let threshold = reported_value(&schema[id], cell)?;
                        values
                            .push((Note::Threshold(id).declare(schema).map_err(|error| error.to_string())?, threshold));
                    }
                    // It may be a misspelt threshold, and to ignore that would admit more work.
                    _ => return Err(format!("the column `{column}` is neither one of LSF's nor a load index")),
                },
            }
            Ok(())
        };
        read_cell().map_err(|message| row.place.error(message))?;
    }
    for (index, name) in expand_ranges(pattern).map_err(|message| row.place.error(message))?.into_iter().enumerate() {
        let name: HostName = name.parse().map_err(|error| row.place.error(format!("`{name}`: {error}")))?;
        cluster.host_rows.extend((index == 0).then(|| (row.place.clone(), name.clone())));
        if cluster.hosts.insert(name.clone(), values.clone()).is_some() {
            return Err(row.place.error(format!("host `{name}` is listed twice")));
        }
    }
    Ok(())
}

/// `name`, `!name` or `name=value`.
fn host_resource(word: &str, schema: &mut Schema) -> Result<(ResourceId, Value), String> {
    let (name, text) = word.split_once('=').map_or((word, None), |(name, text)| (name, Some(text)));
    let id = declared(name.trim_start_matches('!'), schema)?;
    let resource = schema.site_resource_mut(id).filter(|resource| !resource.dynamic);
    let resource = resource.ok_or_else(|| format!("`{name}` has an INTERVAL, so an ELIM gives its value"))?;
    let value = match (name.starts_with('!'), text, resource.kind) {
        (false, None, Kind::Boolean) => Value::Flag(true),
        (true, None, Kind::Boolean) => Value::Exclusive,
        (false, Some(text), _) => reported_value(resource, text)?,
        (false, None, kind) => return Err(format!("`{name}` is a {kind}, so it needs a value: write {name}=VALUE")),
        (true, ..) => return Err(format!("`{word}`: only a Boolean can be exclusive")),
    };
    resource.exclusive |= value == Value::Exclusive;
    Ok((id, value))
}

fn add_mapping(row: &Row, schema: &mut Schema, cluster: &mut ClusterFile) -> Result<(), Error> {
    let id = match declared(row.required("RESOURCENAME")?, schema) {
        Ok(id) => id,
        Err(fault) => {
            cluster.leave_out(row, &fault);
            return Ok(());
        }
    };
    let instances =
        resource_map::read(&schema[id], row.required("LOCATION")?).map_err(|message| row.place.error(message))?;
    if instances.iter().any(|instance| instance.pool.is_some()) && !schema[id].is_feature() {
        schema.site_resource_mut(id).into_iter().for_each(|resource| resource.shared = true);
        Note::Pool(id).declare(schema).map_err(|error| row.place.error(error))?;
    }
    cluster.map_rows.push((row.place.clone(), id));
    match cluster.map.insert(id, instances) {
        Some(_) => Err(row.place.error(format!("`{}` is mapped twice", schema[id].name))),
        None => Ok(()),
    }
}
