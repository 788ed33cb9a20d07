//! The best hosts of an order that is too rare to be worth ranking, as bitsets in name order.
//!
//! A bucket that has enough hosts among the best sixteenth, say, need not look at any other. The bounds are hosts of a
//! small sample, so a level's size is rough. But it holds every host that is better than one of its own, so the answers
//! are exact.

use fearless_simd::Simd;
use model::HostIndex;

use super::{
    bits::{self, BLOCK_HOSTS, Block},
    keys::Keys,
};

const SAMPLE: usize = 256;
/// The place in the sorted sample at which each level ends, narrowest first.
const LEVELS: [usize; 4] = [0, 3, 15, 63];
/// Making the levels costs about as much as so many buckets' looks at all their hosts.
pub const FEWEST_BUCKETS: usize = 8;
/// Each order's levels take half a byte a host.
pub const MOST_ORDERS: usize = 1024;

/// Empty where there are too few hosts or buckets.
#[derive(Clone, Debug, Default)]
pub struct Leaders([Vec<Block>; LEVELS.len()]);

impl Leaders {
    #[inline(always)]
    pub fn find(&mut self, keys: Keys, hosts: usize) {
        self.0.iter_mut().for_each(Vec::clear);
        if hosts < BLOCK_HOSTS {
            return;
        }
        let mut sample: [_; SAMPLE] = std::array::from_fn(|place| HostIndex((place * hosts / SAMPLE) as u32));
        sample.sort_unstable_by(|&a, &b| keys.compare(a, b));
        self.0.iter_mut().for_each(|level| level.resize(hosts.div_ceil(BLOCK_HOSTS), Block::EMPTY));
        for word in 0..hosts.div_ceil(64) {
            for (level, last) in self.0.iter_mut().zip(LEVELS).rev() {
                let members = keys.no_worse_than(sample[last], word);
                if members == 0 {
                    break;
                }
                *bits::word_of(level, word) = members;
            }
        }
    }

    /// Drops hosts that cannot be among the best `wanted` from `selected`, which starts at the host `first`. `worst` is
    /// the last of so many that have been found before.
    #[inline(always)]
    pub fn narrow<S: Simd>(
        &self,
        simd: S,
        selected: &mut [Block],
        first: usize,
        wanted: usize,
        worst: Option<HostIndex>,
    ) {
        for level in self.0.iter().filter(|level| !level.is_empty()) {
            let here = &level[first / BLOCK_HOSTS..][..selected.len()];
            let holds_worst = worst.is_some_and(|host| bits::contains(level, host.index()));
            if holds_worst || bits::count_common(simd, selected, here) as usize >= wanted {
                bits::narrow(
                    simd,
                    selected,
                    #[inline(always)]
                    |block| here[block].load(simd),
                );
                return;
            }
        }
    }
}
