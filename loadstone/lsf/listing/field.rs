//! One column: its heading, its width, and how a row fills it.

use std::{
    fmt::{Display, Write},
    rc::Rc,
};

use model::{HostIndex, ResourceId, Snapshot};

use crate::lsf::cells::{self, Sizes};

type Cell<'a, Row> = Rc<dyn Fn(&mut String, &Row, Sizes) + 'a>;

#[derive(Clone)]
pub struct Field<'a, Row = HostIndex> {
    pub heading: String,
    /// As in printf: a negative width keeps to the left.
    pub width: isize,
    pub is_cut: bool,
    pub cell: Cell<'a, Row>,
}

impl<'a, Row> Field<'a, Row> {
    fn writing(heading: &str, width: isize, cell: impl Fn(&mut String, &Row, Sizes) + 'a) -> Self {
        Field { heading: heading.into(), width, is_cut: false, cell: Rc::new(cell) }
    }

    pub fn new(heading: &str, width: isize, cell: impl Fn(&mut String, Row, Sizes) + 'a) -> Self
    where
        Row: Copy,
    {
        Field::writing(heading, width, move |text, row, sizes| cell(text, *row, sizes))
    }

    /// A column of values that may be missing.
    pub fn text<T: Display>(heading: &str, width: isize, of: impl Fn(&Row) -> Option<T> + 'a) -> Self {
        Field::writing(heading, width, move |text, row, _| of(row).iter().for_each(|value| _ = write!(text, "{value}")))
    }

    /// A column of text that is in the row.
    pub fn borrowed(heading: &str, width: isize, of: impl Fn(&Row) -> &str + 'a) -> Self {
        Field::writing(heading, width, move |text, row, _| text.push_str(of(row)))
    }

    /// Cuts what is wider than the column, if `is_cut`.
    pub fn cut(self, is_cut: bool) -> Self {
        Field { is_cut, ..self }
    }
}

impl<'a> Field<'a> {
    pub fn resource(snapshot: &'a Snapshot, id: ResourceId, width: isize) -> Self {
        Field::new(&snapshot.schema()[id].name, width, move |text, host, sizes| {
            cells::write(text, id, &snapshot.value(host, id), sizes)
        })
    }

    pub fn host_name(snapshot: &'a Snapshot, width: isize) -> Self {
        Field::new("HOST_NAME", -width, |text, host, _| text.push_str(snapshot.name(host).as_str()))
    }
}
