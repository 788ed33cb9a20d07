use model::{Dictionary, ResourceId, Schema, Text, Value, cell};

/// A host's dynamic values, ready to be copied into its row. A value's place is that of its resource among the
/// schema's dynamic ones, where the built-in ones come first and keep their ids.
#[derive(Clone, Debug)]
pub struct Load {
    pub(crate) cells: Vec<f64>,
    /// The strings, with their places. Their cells depend on the generation, so they are found at each report.
    pub(crate) texts: Vec<(usize, Text)>,
}

impl Load {
    /// Every dynamic resource of `schema` unknown.
    pub fn unknown(schema: &Schema) -> Self {
        Load {
            cells: vec![cell::UNKNOWN; schema.iter().filter(|(_, resource)| resource.dynamic).count()],
            texts: Vec::new(),
        }
    }

    /// Replaces one value.
    #[inline]
    pub fn set(&mut self, place: usize, value: &Value) {
        self.texts.retain(|(other, _)| *other != place);
        let Ok(cell) = cell::encode::<std::convert::Infallible>(value, |text| {
            self.texts.push((place, text.into()));
            Ok(cell::UNKNOWN)
        });
        self.cells[place] = cell;
    }

    /// Replaces the numbers from `first` on. What is not finite is unknown.
    #[inline]
    pub fn set_numbers(&mut self, first: usize, numbers: &[f64]) {
        for (cell, &number) in self.cells[first..].iter_mut().zip(numbers) {
            *cell = if number.is_finite() { number + 0.0 } else { cell::UNKNOWN };
        }
    }

    /// The number at a place, or NaN.
    #[inline]
    pub fn number(&self, place: usize) -> f64 {
        self.cells[place]
    }

    /// The values, by the ids of the schema that they follow.
    pub fn values(&self, schema: &Schema) -> Vec<(ResourceId, Value)> {
        let (ids, no_strings) = (schema.ids(|resource| resource.dynamic), Dictionary::default());
        let decode = |(&id, &cell)| (id, cell::decode(cell, schema[id].kind, &no_strings));
        let mut values: Vec<_> = ids.iter().zip(&self.cells).map(decode).collect();
        self.texts.iter().for_each(|(place, text)| values[*place].1 = Value::Text(text.clone()));
        values
    }

    /// The same values at other places: for each new place, the old one if there is one.
    pub(crate) fn rearranged(&self, sources: &[Option<usize>]) -> Self {
        let new_place = |old| sources.iter().position(|&source| source == Some(old));
        Load {
            cells: sources.iter().map(|source| source.map_or(cell::UNKNOWN, |old| self.cells[old])).collect(),
            texts: self.texts.iter().filter_map(|(old, text)| Some((new_place(*old)?, text.clone()))).collect(),
        }
    }
}
