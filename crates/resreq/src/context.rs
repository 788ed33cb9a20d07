use std::{ops::Range, sync::LazyLock};

use model::{HostIndex, Kind, Resource, ResourceId, Schema, Snapshot, Text, Units, builtin};

use crate::diagnostic::Fault;

pub(crate) static BUILT_IN: LazyLock<Schema> = LazyLock::new(Schema::default);

/// What gives a requirement its meaning.
#[derive(Clone, Debug, Default)]
pub struct Context<'a> {
    /// The cluster's resources. Without them any name is accepted, and a name's kind is read from its use.
    pub schema: Option<&'a Schema>,
    /// What a bare size means.
    pub units: Units,
    /// The host that the job comes from.
    pub submitter: Option<Submitter>,
}

/// What `local` stands for.
#[derive(Clone, Debug)]
pub struct Submitter {
    /// The submitting host's `type`, if it is known.
    pub host_type: Option<Text>,
    /// Its `model`.
    pub model: Option<Text>,
}

impl Submitter {
    /// One of a snapshot's hosts as the submitter.
    pub fn at(snapshot: &Snapshot, host: HostIndex) -> Self {
        let text = |resource| snapshot.value(host, resource).text().map(Text::from);
        Submitter { host_type: text(builtin::TYPE), model: text(builtin::MODEL) }
    }
}

/// A name that a requirement may use.
pub(crate) struct Named<'a> {
    /// Its own spelling, where an alias was typed.
    pub name: &'a str,
    /// Missing only when there are no tables to ask.
    pub definition: Option<(ResourceId, &'a Resource)>,
}

impl Named<'_> {
    pub fn kind(&self) -> Option<Kind> {
        self.definition.map(|(_, resource)| resource.kind)
    }

    pub fn id(&self) -> Option<ResourceId> {
        self.definition.map(|(id, _)| id)
    }
}

impl Context<'_> {
    pub(crate) fn find(&self, name: &str) -> Option<(ResourceId, &Resource)> {
        let schema = self.schema.unwrap_or(&BUILT_IN);
        schema.find(name).map(|id| (id, &schema[id]))
    }

    pub(crate) fn resolve<'a>(&'a self, name: &'a str, span: Range<usize>) -> Result<Named<'a>, Fault> {
        match (self.find(name), self.schema) {
            (Some((id, resource)), _) => Ok(Named { name: &resource.name, definition: Some((id, resource)) }),
            _ if !Schema::is_name(name) => Err(Fault::new(span, format!("`{name}` is neither a number nor a name"))),
            (None, None) => Ok(Named { name, definition: None }),
            (None, Some(schema)) => Err(Fault::new(span, format!("no resource is called `{name}`"))
                .suggest(name, schema.public().map(|(_, resource)| resource.name.as_str()))),
        }
    }

    /// The megabytes in which sizes of this resource are written. Site resources take a suffix as megabytes; the
    /// other built-in ones are not sizes.
    pub(crate) fn unit(&self, resource: Option<ResourceId>) -> Option<f64> {
        match resource {
            Some(id) if id.is_builtin() => self.units.of(id),
            _ => Some(1.0),
        }
    }
}
