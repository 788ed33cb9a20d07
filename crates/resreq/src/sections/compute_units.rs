//! `cu[type=rack:maxcus=2]`

use std::fmt;

use model::Text;

use super::{Setting, assigned, set_once, spelling, write_settings};
use crate::{
    Literal,
    scanner::{Parsed, Scanner},
};

const PREFERENCES: [(&str, Preference); 4] = [
    ("config", Preference::Configured),
    ("maxavail", Preference::Emptiest),
    ("minavail", Preference::Fullest),
    ("bestfit", Preference::BestFit),
];

/// How a job uses compute units, such as racks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ComputeUnits {
    /// `type`: the kind of unit.
    pub unit_type: Option<Text>,
    /// `pref`: which units come first.
    pub preference: Option<Preference>,
    /// `maxcus`: the most units to use.
    pub most_units: Option<u32>,
    /// `usablecuslots`: the fewest slots to take from a unit.
    pub fewest_slots: Option<u32>,
    /// `excl`: share the units with no other job.
    pub exclusive: bool,
    /// `balance`: split the slots evenly.
    pub balance: bool,
}

/// Which compute units come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preference {
    /// `config`: as the file lists them.
    Configured,
    /// `maxavail`: most free slots.
    Emptiest,
    /// `minavail`: fewest free slots.
    Fullest,
    /// `bestfit`: as few units as can be, fuller ones first.
    BestFit,
}

pub(super) fn read(s: &mut Scanner, setting: Setting) -> Parsed<ComputeUnits> {
    let mut units = ComputeUnits::default();
    s.separated(":", |s| {
        let (_, key) =
            s.keyword(&["type", "pref", "maxcus", "usablecuslots", "excl", "balance"].map(|key| (key, ())))?;
        match key.text {
            "type" => set_once(&mut units.unit_type, assigned(s, Scanner::string)?.text.into(), key)?,
            "pref" => set_once(&mut units.preference, assigned(s, |s| s.keyword(&PREFERENCES))?.0, key)?,
            "maxcus" => set_once(&mut units.most_units, assigned(s, |s| s.count(1))?, key)?,
            "usablecuslots" => set_once(&mut units.fewest_slots, assigned(s, |s| s.count(1))?, key)?,
            _ if matches!(setting, Setting::Compound | Setting::Alternative) => {
                return Err(key.fault(format!("a compound or alternative requirement cannot have `{}`", key.text)));
            }
            "excl" => units.exclusive = true,
            _ => units.balance = true,
        }
        match (units.balance, units.fewest_slots, units.preference) {
            (true, Some(_), _) => Err(key.fault("`balance` and `usablecuslots` conflict")),
            (true, _, Some(Preference::BestFit)) => Err(key.fault("`balance` and `pref=bestfit` conflict")),
            _ => Ok(()),
        }
    })?;
    Ok(units)
}

impl fmt::Display for ComputeUnits {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let settings = [
            self.unit_type.clone().map(|unit_type| format!("type={}", Literal::Text(unit_type))),
            self.preference.map(|preference| format!("pref={}", spelling(&PREFERENCES, preference))),
            self.most_units.map(|most| format!("maxcus={most}")),
            self.fewest_slots.map(|fewest| format!("usablecuslots={fewest}")),
            self.exclusive.then(|| "excl".into()),
            self.balance.then(|| "balance".into()),
        ];
        write_settings(f, settings)
    }
}
