//! The tables, as one word per host and sheet.

use fearless_simd::dispatch;

use super::{Inputs, Phase};
use crate::{
    plan::formula::TableId,
    source::{STRIP, Strip},
};

/// The hosts that one thread takes at a time.
pub const PART_HOSTS: usize = 8 * STRIP;

/// For each sheet, a word per host and then a zero, which pads the last block.
#[derive(Debug, Default)]
pub struct Sheets(pub Vec<Vec<u64>>);

impl Sheets {
    pub(super) fn fill(&mut self, inputs: Inputs) {
        let hosts = inputs.first_strip.snapshot.host_count();
        self.0.resize(inputs.plan.sheets.len(), Vec::new());
        inputs.workers.for_each(&mut self.0, |index, rows| {
            let sheet = &inputs.plan.sheets[index];
            if !sheet.is_dynamic && !inputs.is_new_roster {
                return;
            }
            rows.resize(hosts + 1, 0);
            rows[hosts] = 0;
            let fill_strip = |start, rows: &mut [u64], values: &mut [f64]| {
                rows.fill(u64::from(index == 0) << TableId::EVERY_HOST.0);
                for placed in &sheet.ladders {
                    Strip { start, ..inputs.first_strip }.source(&placed.source, values);
                    dispatch!(inputs.options.vector_width, _simd => placed.ladder.climb(values, placed.sign, placed.first_bit, rows));
                }
            };
            inputs.workers.for_each_chunk(&mut rows[..hosts], PART_HOSTS, |part, rows| {
                inputs.clocks.time(Phase::Terms, || {
                    let mut values = [0.0; STRIP];
                    for (rows, start) in rows.chunks_mut(STRIP).zip((part * PART_HOSTS..).step_by(STRIP)) {
                        let values = &mut values[..rows.len()];
                        fill_strip(start, rows, values);
                    }
                });
            });
        });
    }
}
