//! `shmtool sql`: a snapshot in an in-memory SQLite database.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use cli::{Align::Left, JsonObject, Output, Table};
use itertools::Itertools;
use model::{Kind, ResourceId, Snapshot, Value, builtin};
use rusqlite::{
    Connection,
    config::DbConfig,
    limits::Limit,
    params, params_from_iter,
    types::{Value as SqlValue, ValueRef},
};

pub fn run(snapshot: &Snapshot, query: &str, out: &mut Output) -> Result<()> {
    let database = load(snapshot, query)?;
    // Attaching is how a query would reach a file.
    database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    // Otherwise a misspelt "column" is silently a string.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    let mut statement = database.prepare(query).map_err(|error| anyhow::anyhow!("{error}"))?;
    ensure!(
        statement.readonly() && statement.column_count() > 0,
        "give one SELECT: the database is a copy, and cannot be changed"
    );
    let names = statement.column_names().map(String::from).collect_vec();
    let mut table = Table::new(names.iter().map(|name| (name, Left)));
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let values = (0..names.len()).map(|column| from_sql(row.get_ref_unwrap(column)));
        if out.is_json {
            out.json(&JsonObject(names.iter().map(String::as_str).zip(values).collect()))?;
        } else {
            table.row(values);
        }
    }
    Ok(out.table(&table)?)
}

fn load(snapshot: &Snapshot, query: &str) -> Result<Connection> {
    let (schema, database) = (snapshot.schema(), Connection::open_in_memory()?);
    // Copying costs far more than querying, so a Boolean is copied only if the query can read it by name.
    let words: HashSet<_> = query.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase).collect();
    let mut taken: HashSet<_> = ["host", "age_seconds", "resources"].map(String::from).into();
    let mut columns = Vec::<(ResourceId, String)>::new();
    for (id, resource) in schema.public().filter(|(id, _)| *id != builtin::HNAME) {
        // SQL ignores letter case, and resources do not.
        let mut names = std::iter::successors(Some(resource.name.to_string()), |name| Some(format!("{name}_")));
        let name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
        if resource.kind != Kind::Boolean || words.contains(&name.to_lowercase()) {
            columns.push((id, name));
        }
    }
    let definitions = columns.iter().map(|(id, name)| format!("\"{name}\" {}", column_type(schema[*id].kind)));
    database.execute_batch(&format!(
        "BEGIN;
         CREATE TABLE hosts (host TEXT COLLATE NOCASE, age_seconds REAL, resources TEXT, {});
         CREATE TABLE host_resources (host TEXT COLLATE NOCASE, resource TEXT);
         CREATE TABLE resources (name TEXT, kind TEXT, dynamic INTEGER, hosts INTEGER, description TEXT);",
        definitions.format(", ")
    ))?;

    let booleans =
        schema.public().filter(|(id, resource)| resource.kind == Kind::Boolean && !id.is_builtin()).collect_vec();
    let mut add_host =
        database.prepare(&format!("INSERT INTO hosts VALUES (?, ?, ?{})", ", ?".repeat(columns.len())))?;
    let mut add_pair = database.prepare("INSERT INTO host_resources VALUES (?, ?)")?;
    for host in snapshot.hosts() {
        let name = snapshot.name(host).as_str();
        let held = booleans
            .iter()
            .filter(|(id, _)| snapshot.value(host, *id).is_defined())
            .map(|(_, resource)| resource.name.as_str())
            .collect_vec();
        let start = [name.into(), snapshot.age(host).into(), held.join(" ").as_str().into()];
        add_host.execute(params_from_iter(
            start.into_iter().chain(columns.iter().map(|(id, _)| snapshot.value(host, *id))).map(to_sql),
        ))?;
        if words.contains("host_resources") {
            held.iter().try_for_each(|resource| add_pair.execute([name, resource]).map(drop))?;
        }
    }
    for (id, resource) in schema.public() {
        let (kind, hosts) = (resource.kind.to_string().to_lowercase(), snapshot.count_defined(id) as i64);
        let values = params![resource.name.as_str(), kind, resource.dynamic, hosts, resource.description.as_str()];
        database.prepare_cached("INSERT INTO resources VALUES (?, ?, ?, ?, ?)")?.execute(values)?;
    }
    drop((add_host, add_pair));
    database.execute_batch("COMMIT")?;
    Ok(database)
}

fn column_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Boolean => "INTEGER",
        Kind::Number => "REAL",
        Kind::String => "TEXT",
    }
}

fn to_sql(value: Value) -> SqlValue {
    match value {
        Value::Unknown | Value::NotGiven => SqlValue::Null,
        Value::Number(number) => SqlValue::Real(number),
        Value::Text(text) => SqlValue::Text(text.into()),
        flag => SqlValue::Integer(flag.is_defined().into()),
    }
}

fn from_sql(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Unknown,
        ValueRef::Integer(number) => (number as f64).into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).as_ref().into(),
    }
}
