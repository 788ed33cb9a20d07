//! The grammar that LSF's configuration files share: `Begin X` to `End X`, around settings or a table.

use std::path::Path;

use crate::{Error, TextFile, text_file::Place};

const MAX_INCLUDES: usize = 256;

/// A line without its comment, joined with those that continue it.
#[derive(Clone, Debug)]
pub struct Line {
    pub place: Place,
    pub text: String,
}

#[derive(Debug)]
pub struct Section {
    /// In upper case.
    pub name: String,
    pub place: Place,
    pub lines: Vec<Line>,
    /// Whether it has its Begin and End. Only a queue can be without: that is the queue's own fault, and no other's.
    pub is_framed: bool,
}

/// One `KEY = value`.
#[derive(Clone, Debug)]
pub struct Setting {
    pub place: Place,
    /// In upper case.
    pub key: String,
    pub value: String,
}

/// One row of a table, as the cells that are not left to their default.
#[derive(Debug)]
pub struct Row {
    pub place: Place,
    /// Each column's name as the header spells it, and the cell without its outer parentheses.
    pub cells: Vec<(String, String)>,
}

/// The lines of a file, with those of the files that it includes.
pub fn lines(file: &TextFile) -> Result<Vec<Line>, Error> {
    let mut lines = Vec::new();
    add_lines(file, &mut lines, &mut 0)?;
    Ok(lines)
}

fn add_lines(file: &TextFile, lines: &mut Vec<Line>, includes: &mut usize) -> Result<(), Error> {
    let mut unfinished: Option<Line> = None;
    for (number, raw) in (1..).zip(file.text.lines()) {
        let place = file.place(number);
        if let Some(path) = included(raw) {
            *includes += 1;
            if *includes > MAX_INCLUDES {
                return Err(
                    place.error(format!("more than {MAX_INCLUDES} files are included: does one include itself?"))
                );
            }
            let path = Path::new(&*file.name).parent().unwrap_or(Path::new("")).join(path);
            add_lines(&TextFile::read(&path).map_err(|error| place.error(error))?, lines, includes)?;
            continue;
        }
        if raw.trim_start().strip_prefix("#if").is_some_and(|rest| rest.trim_start().starts_with("time")) {
            return Err(
                place.error("`#if time(...)` is not supported: keep one branch, and reconfigure when it should change")
            );
        }
        let mut is_quoted = false;
        let text = raw.split(|c| {
            is_quoted ^= c == '"';
            c == '#' && !is_quoted
        });
        let text = { text }.next().unwrap_or_default().trim();
        let mut line = unfinished.take().unwrap_or(Line { place, text: String::new() });
        line.text.extend([if line.text.is_empty() { "" } else { " " }, text.trim_end_matches('\\').trim_end()]);
        match text.ends_with('\\') {
            true => unfinished = Some(line),
            false => lines.extend(Some(line).filter(|line| !line.text.is_empty())),
        }
    }
    lines.extend(unfinished.filter(|line| !line.text.is_empty()));
    Ok(())
}

fn included(line: &str) -> Option<&str> {
    let (directive, rest) = line.trim().split_once(char::is_whitespace)?;
    directive.eq_ignore_ascii_case("#include").then_some(rest.trim_start().strip_prefix('"')?.split_once('"')?.0)
}

pub fn sections(file: &TextFile) -> Result<Vec<Section>, Error> {
    let (mut sections, mut open) = (Vec::new(), None::<Section>);
    for line in lines(file)? {
        let words: Vec<_> = line.text.split_whitespace().take(3).map(str::to_ascii_uppercase).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        sections.extend(open.take_if(|section| section.name == "QUEUE" && matches!(words[..], ["BEGIN", _])));
        match (&words[..], &mut open) {
            (["BEGIN", name], None) => {
                open = Some(Section { name: name.to_string(), place: line.place, lines: Vec::new(), is_framed: false })
            }
            (["END", name], Some(section)) if *name == section.name => {
                sections.extend(open.take().map(|section| Section { is_framed: true, ..section }))
            }
            (["END", name], Some(section)) if [name, section.name.as_str()].contains(&"QUEUE") => {
                sections.extend(open.take().map(|section| Section { name: "QUEUE".into(), ..section }))
            }
            ([first, ..], None) if first.starts_with("QUEUE_NAME") => {
                open = Some(Section {
                    name: String::new(),
                    place: line.place.clone(),
                    lines: vec![line],
                    is_framed: false,
                })
            }
            (["BEGIN" | "END", _], Some(section)) => {
                return Err(line
                    .place
                    .error(format!("expected the End of the section that begins on line {}", section.place.line)));
            }
            (_, Some(section)) => section.lines.push(line),
            (_, None) => return Err(line.place.error(format!("`{:.60}` is outside any Begin and End", line.text))),
        }
    }
    sections.extend(open.take_if(|section| section.name == "QUEUE"));
    open.map_or(Ok(sections), |section| Err(section.place.error("this section has no End")))
}

impl Line {
    pub fn setting(&self) -> Result<Setting, Error> {
        let (key, value) = self
            .text
            .split_once('=')
            .ok_or_else(|| self.place.error(format!("expected KEY = value, found `{:.60}`", self.text)))?;
        let value = value.trim();
        let unquoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote)));
        Ok(Setting {
            place: self.place.clone(),
            key: key.trim().to_ascii_uppercase(),
            value: unquoted.unwrap_or(value).into(),
        })
    }

    /// Blanks part the cells, except within parentheses, brackets or double quotes.
    fn cells(&self) -> Result<Vec<&str>, Error> {
        let (mut cells, mut rest) = (Vec::new(), self.text.as_str());
        while !rest.is_empty() {
            let (mut depth, mut is_quoted, is_wrapped) = (0, false, rest.starts_with('('));
            let end = rest.char_indices().find_map(|(at, c)| {
                match c {
                    '"' if !is_wrapped => is_quoted = !is_quoted,
                    '(' | '[' if !is_quoted && (c == '(' || !is_wrapped) => depth += 1,
                    ')' | ']' if !is_quoted && (c == ')' || !is_wrapped) => depth -= 1,
                    _ => {}
                }
                let is_closed = depth <= 0 && !is_quoted;
                if is_wrapped { is_closed.then_some(at + 1) } else { (is_closed && c.is_whitespace()).then_some(at) }
            });
            if end.is_none() && (depth > 0 || is_quoted) {
                return Err(self.place.error(format!("`{rest:.60}` opens a bracket or quote that it never closes")));
            }
            let (cell, after) = rest.split_at(end.unwrap_or(rest.len()));
            cells.push(if is_wrapped { cell[1..cell.len() - 1].trim() } else { cell.trim_matches('"') });
            rest = after.trim_start();
        }
        Ok(cells)
    }
}

impl Section {
    /// The rows under the first line, which names the columns. A row may leave out its last cells.
    pub fn rows(&self) -> Result<Vec<Row>, Error> {
        let Some((header, lines)) = self.lines.split_first() else { return Ok(Vec::new()) };
        let columns = header.cells()?;
        let row = |line: &Line| {
            let cells = line.cells()?;
            if cells.len() > columns.len() {
                let counts = format!(
                    "this row has {} cells, and the header on line {} has {}",
                    cells.len(),
                    header.place.line,
                    columns.len()
                );
                return Err(line.place.error(format!("{counts}; a cell with blanks needs parentheses")));
            }
            let given = columns.iter().zip(cells).filter(|(_, cell)| !["", "-"].contains(cell));
            Ok(Row {
                place: line.place.clone(),
                cells: given.map(|(column, cell)| (column.to_string(), cell.into())).collect(),
            })
        };
        lines.iter().map(row).collect()
    }
}

impl Row {
    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells.iter().find(|(name, _)| name.eq_ignore_ascii_case(column)).map(|(_, cell)| cell.as_str())
    }

    pub fn required(&self, column: &str) -> Result<&str, Error> {
        self.get(column).ok_or_else(|| {
            self.place.error(format!("this row has no {column}; does the section's first line name the columns?"))
        })
    }

    /// A cell that `parse` must understand if it is there.
    pub fn parsed<T>(
        &self,
        column: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let parse =
            |cell| parse(cell).ok_or_else(|| self.place.error(format!("{column} is `{cell}`, but must be {expected}")));
        self.get(column).map(parse).transpose()
    }
}
