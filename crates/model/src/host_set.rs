use crate::HostIndex;

/// Some of a snapshot's hosts, one bit each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostSet(Vec<u64>);

impl HostSet {
    /// Puts a host in, or takes it out.
    #[inline]
    pub fn set(&mut self, host: HostIndex, is_member: bool) {
        let word = &mut self.0[host.index() / 64];
        *word = *word & !(1 << (host.index() % 64)) | u64::from(is_member) << (host.index() % 64);
    }

    /// Whether all its hosts are in `other`.
    #[inline]
    pub fn is_within(&self, other: &HostSet) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own & !other == 0)
    }

    /// None of `hosts` hosts.
    pub fn empty(hosts: usize) -> Self {
        HostSet(vec![0; hosts.div_ceil(64)])
    }

    /// The set whose [`words`](Self::words) these are, less any beyond `hosts` hosts.
    pub fn from_words(mut words: Vec<u64>, hosts: usize) -> Self {
        words.resize(hosts.div_ceil(64), 0);
        if let Some(last) = words.get_mut(hosts / 64) {
            *last &= (1 << (hosts % 64)) - 1;
        }
        HostSet(words)
    }

    /// Those of `hosts` hosts that are not in the set.
    pub fn complement(self, hosts: usize) -> Self {
        HostSet::from_words(self.0.into_iter().map(|word| !word).collect(), hosts)
    }

    /// The hosts in either set.
    pub fn union(mut self, other: &HostSet) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
        self
    }

    /// The hosts in both sets.
    pub fn intersection(mut self, other: &HostSet) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= other);
        self
    }

    /// Those that are not in `other`.
    pub fn without(mut self, other: &HostSet) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= !other);
        self
    }

    /// Adds a host.
    #[inline]
    pub fn insert(&mut self, host: HostIndex) {
        self.0[host.index() / 64] |= 1 << (host.0 % 64);
    }

    /// Whether the host is in the set.
    #[inline]
    pub fn contains(&self, host: HostIndex) -> bool {
        self.0[host.index() / 64] >> (host.0 % 64) & 1 == 1
    }

    /// How many hosts are in the set.
    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The hosts, in name order.
    pub fn iter(&self) -> impl Iterator<Item = HostIndex> {
        ones(self.0.iter().copied()).map(|place| HostIndex(place as u32))
    }

    /// The bits: host `i` is bit `i % 64` of word `i / 64`.
    pub fn words(&self) -> &[u64] {
        &self.0
    }
}

/// The places of the set bits in a run of words, lowest first.
#[inline(always)]
pub fn ones(words: impl IntoIterator<Item = u64>) -> impl Iterator<Item = usize> {
    words.into_iter().enumerate().flat_map(|(index, mut word)| {
        std::iter::from_fn(move || {
            let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
            word &= word - 1;
            Some(index * 64 + bit)
        })
    })
}
