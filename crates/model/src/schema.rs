use std::ops::Index;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use crate::{Resource, ResourceId, Text, builtin};

const MAX_RESOURCES: usize = 16_384;
const MAX_NAME_BYTES: usize = 128;

/// Why a resource cannot be added to a schema.
#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    /// No requirement could spell the name.
    #[error("`{0}` cannot name a resource: use up to {MAX_NAME_BYTES} letters, digits and `_`, and no digit first")]
    Name(Text),
    /// The name is in use.
    #[error("there is already a resource called `{0}`")]
    Taken(Text),
    /// The schema is full.
    #[error("a cluster has at most {MAX_RESOURCES} resources")]
    Full,
}

/// What a configuration says of a cluster as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct About {
    /// The host whose agent keeps the tables.
    pub master: Option<Text>,
    /// The administrators' accounts.
    pub administrators: Vec<Text>,
    /// The declared host types.
    pub types: Vec<Text>,
    /// The declared host models.
    pub models: Vec<HostModel>,
}

/// A row of lsf.shared's HostModel section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostModel {
    /// Its name.
    pub name: Text,
    /// Its hosts' `cpuf`.
    pub cpu_factor: f64,
    /// The detected models that it stands for.
    pub architectures: Vec<Text>,
}

/// A cluster's resources: the [`builtin`] ones, then the site's.
#[derive(Clone, Debug)]
pub struct Schema {
    /// What is known of the cluster itself. It travels with the resources, since it changes when they do.
    pub about: About,
    resources: Vec<Resource>,
    ids: AHashMap<Text, ResourceId>,
}

impl Default for Schema {
    fn default() -> Self {
        let resources = builtin::resources().to_vec();
        let names = resources.iter().zip(0..).map(|(resource, id)| (resource.name.clone(), ResourceId(id)));
        let ids = builtin::ALIASES.into_iter().map(|(alias, id)| (alias.into(), id)).chain(names).collect();
        Schema { about: About::default(), resources, ids }
    }
}

impl Schema {
    /// Adds a site resource.
    pub fn add(&mut self, resource: Resource) -> Result<ResourceId, SchemaError> {
        if !Self::is_name(&resource.name) {
            return Err(SchemaError::Name(resource.name));
        }
        if self.ids.contains_key(&resource.name) {
            return Err(SchemaError::Taken(resource.name));
        }
        if self.resources.len() == MAX_RESOURCES {
            return Err(SchemaError::Full);
        }
        let id = ResourceId(self.resources.len() as u32);
        self.ids.insert(resource.name.clone(), id);
        self.resources.push(resource);
        Ok(id)
    }

    /// The same with `job.user` and the other attributes that a host's `ACCEPT` can read.
    pub fn with_job_attributes(&self) -> Schema {
        let mut schema = self.clone();
        for (name, kind) in crate::JOB_ATTRIBUTES {
            schema.ids.insert(name.into(), ResourceId(schema.resources.len() as u32));
            schema.resources.push(Resource { consumable: false, ..Resource::new(name, kind) });
        }
        schema
    }

    /// Whether a resource could have this name.
    pub fn is_name(name: &str) -> bool {
        name.len() <= MAX_NAME_BYTES
            && name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// The definition of a site resource, to refine. Its name must stay.
    pub fn site_resource_mut(&mut self, id: ResourceId) -> Option<&mut Resource> {
        self.resources.get_mut(id.index()).filter(|_| !id.is_builtin())
    }

    /// The resource with this name or alias.
    pub fn find(&self, name: &str) -> Option<ResourceId> {
        self.ids.get(name).copied()
    }

    /// The resource here with the name and kind of one from another schema.
    pub fn counterpart(&self, other: &Resource) -> Option<ResourceId> {
        self.find(&other.name).filter(|&id| self[id].kind == other.kind)
    }

    /// Every resource, in id order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (ResourceId, &Resource)> + Clone {
        self.resources.iter().enumerate().map(|(id, resource)| (ResourceId(id as u32), resource))
    }

    /// Every resource that users see.
    pub fn public(&self) -> impl Iterator<Item = (ResourceId, &Resource)> + Clone {
        self.iter().filter(|(_, resource)| !resource.internal)
    }

    /// The ids of the resources that pass `test`.
    pub fn ids(&self, test: impl Fn(&Resource) -> bool) -> Vec<ResourceId> {
        self.iter().filter(|(_, resource)| test(resource)).map(|(id, _)| id).collect()
    }

    /// The resources that are not built in.
    pub fn site_resources(&self) -> &[Resource] {
        &self.resources[builtin::COUNT..]
    }
}

impl Serialize for Schema {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.about, self.site_resources()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (about, resources): (About, Vec<Resource>) = Deserialize::deserialize(deserializer)?;
        let mut schema = Schema { about, ..Schema::default() };
        resources
            .into_iter()
            .try_for_each(|resource| schema.add(resource).map(drop))
            .map_err(serde::de::Error::custom)?;
        Ok(schema)
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.resources == other.resources && self.about == other.about
    }
}

impl Index<ResourceId> for Schema {
    type Output = Resource;

    fn index(&self, id: ResourceId) -> &Resource {
        &self.resources[id.index()]
    }
}

/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_ascii_lowercase();
    let reach = (word.len() + 1) / 3;
    let similar = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(word.len()) <= reach);
    let scored = similar.map(|candidate| (strsim::osa_distance(&word, &candidate.to_ascii_lowercase()), candidate));
    scored.filter(|(slips, _)| *slips <= reach).min_by_key(|(slips, _)| *slips).map(|(_, candidate)| candidate)
}
