//! lsf.conf: `KEY=value` lines that a shell could also read.

use model::Units;

use super::{
    sections::{self, Line, Setting},
    yes_or_no,
};
use crate::{Error, TextFile};

/// The settings of lsf.conf, or of a section of `KEY = value` lines.
#[derive(Clone, Debug, Default)]
pub struct Conf {
    settings: Vec<Setting>,
}

impl Conf {
    pub(super) fn read(file: &TextFile) -> Result<Self, Error> {
        let mut conf = Conf::default();
        for mut line in sections::lines(file)? {
            // Shells read this file too: `NAME=value; export NAME`.
            let exported = line.text.rsplit_once(';').filter(|(_, rest)| rest.trim_start().starts_with("export "));
            line.text.truncate(exported.map_or(usize::MAX, |(setting, _)| setting.len()));
            if line.text.starts_with("export ") && !line.text.contains('=') {
                continue;
            }
            let mut setting = line.setting()?;
            setting.key = setting.key.trim_start_matches("EXPORT ").trim().into();
            for earlier in conf.settings.iter().rev().filter(|_| line.text.contains('$')) {
                let references = [format!("${{{}}}", earlier.key), format!("${}/", earlier.key)];
                setting.value = setting
                    .value
                    .replace(&references[0], &earlier.value)
                    .replace(&references[1], &format!("{}/", earlier.value));
                if setting.value.len() > 1 << 16 {
                    return Err(line.place.error("this value expands to more than 64 KB"));
                }
            }
            conf.settings.push(setting);
        }
        Ok(conf)
    }

    pub(super) fn add(&mut self, lines: &[Line]) -> Result<(), Error> {
        lines.iter().try_for_each(|line| line.setting().map(|setting| self.settings.push(setting)))
    }

    /// These settings and then `later` ones, which win.
    pub(super) fn joined(&self, later: &Conf) -> Conf {
        Conf { settings: [&self.settings[..], &later.settings].concat() }
    }

    /// The keys, as often as they are set.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.iter().map(|setting| setting.key.as_str())
    }

    fn setting(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key == key).filter(|setting| !setting.value.is_empty())
    }

    /// The last value of `key`, unless it is empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.setting(key).map(|setting| setting.value.as_str())
    }

    /// A setting that `parse` must understand if it is there.
    pub fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let parse = |Setting { place, value, .. }: &Setting| {
            parse(value).ok_or_else(|| place.error(format!("{key} is `{value}`, but must be {expected}")))
        };
        self.setting(key).map(parse).transpose()
    }

    /// What a bare size in a requirement means.
    pub fn units(&self) -> Result<Units, Error> {
        let unit = self.parsed("LSF_UNIT_FOR_LIMITS", "KB, MB, GB, TB, PB, EB or ZB", model::megabytes_in)?;
        let memory = unit.unwrap_or(1.0);
        let tmp_too = self.parsed("LSF_ENABLE_TMP_UNIT", "Y or N", yes_or_no)?.unwrap_or(false);
        Ok(Units { memory, tmp: if tmp_too { memory } else { 1.0 }, limit: unit.unwrap_or(1.0 / 1024.0) })
    }
}
