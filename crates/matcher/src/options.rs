//! What can be set for a matcher.

use fearless_simd::Level;

/// How a [`crate::Matcher`] works. Only `order_cutoff` can change an answer; the last three are there to be measured.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many of each bucket's best hosts are found during the cycle. A [`crate::Cursor`] finds the rest on demand.
    pub head: usize,
    /// Drop every order key after one whose values are nearly all different.
    pub order_cutoff: bool,
    /// The vector instructions to use.
    pub vector_width: Level,
    /// Evaluate terms that many buckets share once.
    pub share_patterns: bool,
    /// Apply a bucket's terms fewest hosts first, and stop when no host is left.
    pub fewest_hosts_first: bool,
    /// Read a key only where those before it tie, and rank no more hosts than a rare order needs.
    pub short_circuit_sort: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            head: 16,
            order_cutoff: false,
            vector_width: Level::new(),
            share_patterns: true,
            fewest_hosts_first: true,
            short_circuit_sort: true,
        }
    }
}
