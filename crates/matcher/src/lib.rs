//! Select and order for many buckets at once.
//!
//! Every test in every bucket comes down to *tables* of one bit per host. Thresholds on one resource share a
//! *ladder* of at most 64 tables, however many different thresholds there are. A cycle fills the tables as one word
//! per host and 64 tables (a *sheet*), ranks the hosts once per order, and transposes the sheets into bitsets whose
//! bits stand in rank order. A bucket is then a few ANDs and ORs of bitsets: its count is a population count, and its
//! best hosts are its first set bits, with nothing left to sort. Buckets with a rare order share bitsets in name
//! order instead, and pick their best hosts without ranking the rest.
//!
//! [`Buckets`] collects the requirements, `plan` turns them into formulas once, and `cycle` does the work that
//! depends on a snapshot.

mod buckets;
mod cycle;
mod explain;
mod filter;
mod host_test;
mod options;
mod plan;
mod source;
mod thresholds;

pub use buckets::{BucketId, Buckets, NoSubmitter, Term};
pub use cycle::{Cursor, Matcher, Matches, PatternUse, Phase, Spent};
pub use explain::{Change, Explanation, Remedy, Subject, TermReport, explain};
pub use fearless_simd::Level as VectorWidth;
pub use filter::{filter, list};
pub use host_test::{HostTest, sort_key};
pub use options::Options;
pub use source::{measure, passing};
pub use thresholds::Thresholds;
