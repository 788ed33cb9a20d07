//! Strings in shared words: a length, then the bytes, padded with zeros to a whole word.

use model::Dictionary;
use shm::{Word, WritableWord};

pub fn words_for(bytes: usize) -> usize {
    1 + bytes.div_ceil(8)
}

/// The words that hold `text`.
#[inline(always)]
pub fn pack(text: &str) -> impl Iterator<Item = u64> {
    let (whole, rest) = text.as_bytes().as_chunks();
    let last = (!rest.is_empty()).then(|| rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    std::iter::once(text.len() as u64).chain(whole.iter().map(|&bytes| u64::from_le_bytes(bytes))).chain(last)
}

pub fn store(words: &[WritableWord], text: &str) {
    pack(text).enumerate().for_each(|(index, packed)| words[index].store(packed));
}

/// Stores the strings that every dictionary starts with, where a lookup of a host called `ok` will look.
pub fn store_fixed(words: &[WritableWord]) {
    for cell in [Dictionary::OK, Dictionary::UNAVAIL] {
        store(&words[Progress::default().offset(cell)..], Dictionary::default().text(cell).unwrap_or_default());
    }
}

/// The string at the start of `words`, if there is a valid one.
pub fn load(words: &[Word]) -> Option<String> {
    let length = usize::try_from(words.first()?.load()).ok()?;
    let mut bytes: Vec<u8> = words.get(1..words_for(length))?.iter().flat_map(|w| w.load().to_le_bytes()).collect();
    bytes.truncate(length);
    String::from_utf8(bytes).ok()
}

#[inline(always)]
pub fn is_at_start(words: &[Word], text: &str) -> bool {
    let mut stored = words.iter();
    pack(text).all(|packed| stored.next().is_some_and(|word| word.load() == packed))
}

/// How far a private dictionary has followed a generation's strings.
#[derive(Debug)]
pub struct Progress {
    /// Where each string starts, by its cell, and then where the next one will.
    offsets: Vec<usize>,
}

impl Default for Progress {
    /// Word 0 stays empty, and the strings that every dictionary starts with take two words each.
    fn default() -> Self {
        Progress { offsets: vec![1, 3, 5] }
    }
}

impl Progress {
    pub fn end(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    pub fn offset(&self, cell: f64) -> usize {
        self.offsets[cell as usize]
    }

    /// Adds the strings in `used` that `dictionary` lacks. Fails if they are damaged.
    pub fn follow(&mut self, used: &[Word], dictionary: &mut Dictionary) -> Option<()> {
        while self.end() < used.len() {
            let text = load(&used[self.end()..])?;
            (dictionary.intern(&text) as usize == self.offsets.len() - 1).then_some(())?;
            self.offsets.push(self.end() + words_for(text.len()));
        }
        Some(())
    }
}
