//! The sets of terms that many buckets share, wherever in their strings they stood.
//!
//! With each bucket's terms sorted commonest first, and the buckets sorted by those lists, buckets that share terms
//! stand together and share a prefix. One sweep gives each the longest prefix that enough others have.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{BucketId, Buckets, buckets::TermId};

/// A pattern costs about as much as a bucket, and takes cache from the other tables.
const FEWEST_USES: usize = 6;
const MOST_PATTERNS: usize = 512;

pub struct Member {
    pub bucket: BucketId,
    /// Commonest first.
    pub terms: SmallVec<[TermId; 8]>,
    pub pattern: usize,
}

/// The members in pattern order, and each pattern's terms, which are the first terms of its members.
pub fn find(buckets: &Buckets, ids: &[BucketId], share: bool) -> (Vec<Member>, Vec<Vec<TermId>>) {
    let mut members: Vec<_> = ids
        .iter()
        .map(|&bucket| Member { bucket, terms: buckets.buckets[bucket.index()].terms.clone(), pattern: 0 })
        .collect();
    let mut uses = vec![0u32; buckets.terms.len()];
    members.iter().flat_map(|member| &member.terms).for_each(|term| uses[term.0 as usize] += 1);
    for member in &mut members {
        member.terms.sort_unstable_by_key(|term| (u32::MAX - uses[term.0 as usize], *term));
    }
    members.sort_unstable_by(|a, b| a.terms.cmp(&b.terms));

    let fewest_uses = if share { FEWEST_USES.max(members.len() / MOST_PATTERNS) } else { usize::MAX };
    let mut patterns = Vec::new();
    let mut pending: Vec<(Range<usize>, usize)> = vec![(0..members.len(), 0)];
    while let Some((sharers, depth)) = pending.pop() {
        let (mut start, pattern) = (sharers.start, patterns.len());
        for run in members[sharers].chunk_by_mut(|a, b| a.terms.get(depth) == b.terms.get(depth)) {
            if run.len() >= fewest_uses && run[0].terms.len() > depth {
                pending.push((start..start + run.len(), depth + 1));
            } else {
                patterns.resize_with(pattern + 1, || run[0].terms[..depth].to_vec());
                run.iter_mut().for_each(|member| member.pattern = pattern);
            }
            start += run.len();
        }
    }
    (members, patterns)
}
