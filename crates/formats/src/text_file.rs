use std::{
    borrow::Cow,
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use itertools::Itertools;

/// The largest file that is read.
const MAX_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "a file has at most 1 GB";
const GZIP: &[u8] = b"\x1f\x8b";

/// A fault in a file.
#[derive(Clone, Debug)]
pub struct Error {
    /// The file's name.
    pub file: Arc<str>,
    /// The line, from 1, if the fault has one.
    pub line: Option<usize>,
    /// The cause.
    pub message: String,
}

impl Error {
    /// A fault of a whole file.
    pub fn in_file(path: &Path, message: impl fmt::Display) -> Self {
        Error { file: path.to_string_lossy().into(), line: None, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {:.1000}", self.file, self.message),
            None => write!(f, "{}: {:.1000}", self.file, self.message),
        }
    }
}

impl std::error::Error for Error {}

/// A line of a file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub file: Arc<str>,
    pub line: usize,
}

impl Place {
    pub fn error(&self, message: impl fmt::Display) -> Error {
        Error { file: self.file.clone(), line: Some(self.line), message: message.to_string() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A whole file as text, with `\n` at the end of each line.
#[derive(Debug)]
pub struct TextFile {
    /// What errors call it.
    pub name: Arc<str>,
    /// The contents. Bytes that are not UTF-8, or UTF-16 after a byte-order mark, have become U+FFFD.
    pub text: String,
}

fn read_all(name: &Arc<str>, source: io::Result<impl Read>) -> Result<Vec<u8>, Error> {
    let (mut bytes, failure) = (Vec::new(), |message| Error { file: name.clone(), line: None, message });
    source
        .and_then(|source| source.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| failure(cause.to_string()))?;
    if bytes.len() as u64 > MAX_BYTES { Err(failure(TOO_LARGE.into())) } else { Ok(bytes) }
}

fn bytes_of(path: &Path) -> Result<(Arc<str>, Vec<u8>), Error> {
    let is_input = path == Path::new("-");
    let name: Arc<str> = if is_input { "standard input".into() } else { path.to_string_lossy().into() };
    if !is_input && path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(Error::in_file(path, TOO_LARGE));
    }
    let bytes = if is_input { read_all(&name, Ok(io::stdin())) } else { read_all(&name, File::open(path)) };
    Ok((name, bytes?))
}

/// A command for the shell may be one quoted word, but not one that starts with an option or a section, or has doubled quotes.
fn unquoted_cell(line: &str) -> Cow<'_, str> {
    let inner = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let is_cell = |inner: &&str| {
        (inner.starts_with('-')
            || inner.contains("\"\"")
            || inner.split_once('[').is_some_and(|(name, _)| name == "select" || name == "rusage"))
            && !inner.replace("\"\"", "").contains('"')
    };
    inner.filter(is_cell).map_or(line.into(), |inner| inner.replace("\"\"", "\"").into())
}

impl TextFile {
    /// Reads a file, or standard input if it is called `-`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (name, bytes) = bytes_of(path)?;
        if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(GZIP) {
            return Err(Error {
                file: name,
                line: None,
                message: "this is a workbook or a compressed file: save it as CSV or plain text".into(),
            });
        }
        Ok(TextFile::decode(name, &bytes))
    }

    /// The same for a file that may be gzipped.
    pub fn read_unzipping(path: &Path) -> Result<Self, Error> {
        let (name, bytes) = bytes_of(path)?;
        let bytes = if bytes.starts_with(GZIP) {
            read_all(&name, Ok(flate2::read::MultiGzDecoder::new(&bytes[..])))?
        } else {
            bytes
        };
        Ok(TextFile::decode(name, &bytes))
    }

    /// Bytes that are already in memory.
    pub fn decode(name: impl Into<Arc<str>>, bytes: &[u8]) -> Self {
        TextFile::new(name, &encoding_rs::UTF_8.decode(bytes).0)
    }

    /// Text that is already in memory.
    pub fn new(name: impl Into<Arc<str>>, text: &str) -> Self {
        // DOS ends a file with Ctrl-Z.
        let text = text.trim_end_matches('\x1a');
        let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() };
        TextFile { name: name.into(), text }
    }

    /// The entries of a file that has one on each line, with their line numbers. A line that ends in `\` goes on in the
    /// next, and the quotes that a spreadsheet puts around a whole line are taken off.
    pub fn entries(&self) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
        let is_continued = |line: &str| (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
        let lines = self.content_lines().map(|(number, line)| (number, unquoted_cell(line)));
        lines.coalesce(move |(first, line), (number, next)| match is_continued(&line) {
            true => Ok((first, format!("{}{next}", &line[..line.len() - 1]).into())),
            false => Err(((first, line), (number, next))),
        })
    }

    /// Each line that is neither blank nor a `#` comment, with its number.
    pub(crate) fn content_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.lines()).filter(|(_, line)| line.trim_start().starts_with(|c| c != '#'))
    }

    pub(crate) fn place(&self, line: usize) -> Place {
        Place { file: self.name.clone(), line }
    }

    pub(crate) fn error(&self, message: impl fmt::Display) -> Error {
        Error { file: self.name.clone(), line: None, message: message.to_string() }
    }
}
