//! Values in LSF's files and in ELIMs' reports.

use model::{Kind, Resource, Value};

use crate::inventory::cells;

/// A resource's value as a file or an ELIM spells it.
pub fn reported_value(resource: &Resource, text: &str) -> Result<Value, String> {
    let value = match resource.kind {
        Kind::Number if text.contains(',') => Err("is not a number".into()),
        Kind::String if text != "-" && text.len() <= model::MAX_TEXT_BYTES => Ok(text.into()),
        kind => cells::value(text, kind, cells::DecimalMark::Point),
    };
    value.map_err(|fault| format!("`{}` is `{text:.80}`, which {fault}", resource.name))
}
