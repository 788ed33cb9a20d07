//! Vector kernels on bitsets. Each is written once, for whatever width the processor has.

use fearless_simd::{Simd, prelude::*, u64x8};

pub const BLOCK_HOSTS: usize = 512;

/// The bits of 512 hosts: one cache line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Block(pub [u64; 8]);

impl Block {
    pub const EMPTY: Block = Block([0; 8]);

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> u64x8<S> {
        u64x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, bits: u64x8<S>) {
        bits.store_array(&mut self.0);
    }
}

#[inline(always)]
pub fn word_of(blocks: &mut [Block], word: usize) -> &mut u64 {
    &mut blocks[word / 8].0[word % 8]
}

#[inline(always)]
pub fn contains(blocks: &[Block], bit: usize) -> bool {
    blocks[bit / BLOCK_HOSTS].0[bit / 64 % 8] >> (bit % 64) & 1 == 1
}

/// ANDs `bits_of(block)` into each block, and says whether any bit is left.
#[inline(always)]
pub fn narrow<S: Simd>(simd: S, blocks: &mut [Block], bits_of: impl Fn(usize) -> u64x8<S>) -> bool {
    let mut any = u64x8::splat(simd, 0);
    for (index, block) in blocks.iter_mut().enumerate() {
        let kept = block.load(simd) & bits_of(index);
        any |= kept;
        block.store(kept);
    }
    any.simd_ne(u64x8::splat(simd, 0)).any_true()
}

#[inline(always)]
pub fn count<S: Simd>(simd: S, blocks: &[Block]) -> u32 {
    let mut sums = u64x8::splat(simd, 0);
    for block in blocks {
        sums += block.load(simd).count_ones();
    }
    sums.reduce_sum() as u32
}

#[inline(always)]
pub fn count_common<S: Simd>(simd: S, some: &[Block], others: &[Block]) -> u32 {
    let mut sums = u64x8::splat(simd, 0);
    for (block, other) in some.iter().zip(others) {
        sums += (block.load(simd) & other.load(simd)).count_ones();
    }
    sums.reduce_sum() as u32
}

/// Clears the first `unwanted` set bits.
#[inline(always)]
pub fn drop_first(blocks: &mut [Block], mut unwanted: usize) {
    for word in blocks.iter_mut().flat_map(|block| &mut block.0) {
        let Some(left) = unwanted.checked_sub(word.count_ones() as usize) else {
            return (0..unwanted).for_each(|_| *word &= *word - 1);
        };
        (*word, unwanted) = (0, left);
    }
}

/// Calls `found` with the place of each of the first `wanted` set bits, and clears them.
///
/// It walks a mask of the words that are not empty, so that no branch depends on where the bits lie.
#[inline(always)]
pub fn take_first<S: Simd>(simd: S, blocks: &mut [Block], mut wanted: usize, mut found: impl FnMut(usize)) {
    for (blocks, first) in blocks.chunks_mut(8).zip((0..).step_by(8 * BLOCK_HOSTS)) {
        let mut occupied = 0;
        for (index, block) in blocks.iter().enumerate() {
            occupied |= block.load(simd).simd_ne(u64x8::splat(simd, 0)).to_bitmask() << (8 * index);
        }
        while occupied != 0 && wanted > 0 {
            let index = occupied.trailing_zeros() as usize;
            let word = word_of(blocks, index);
            found(first + index * 64 + word.trailing_zeros() as usize);
            *word &= *word - 1;
            occupied &= occupied.wrapping_sub(u64::from(*word == 0));
            wanted -= 1;
        }
        if wanted == 0 {
            break;
        }
    }
}

/// Transposes eight 64 × 64 bit matrices at once: bit `b` of word `w` of row `r` trades places with bit `r` of word
/// `w` of row `b`.
#[inline(always)]
pub fn transpose<S: Simd>(simd: S, rows: &mut [Block; 64]) {
    // Three of the six rounds at a time, on eight rows, which stay in registers.
    for set in 0..8 {
        swap_among::<S, 8>(simd, rows, set);
    }
    for set in 0..8 {
        swap_among::<S, 1>(simd, rows, 8 * set);
    }
}

#[inline(always)]
fn swap_among<S: Simd, const STRIDE: usize>(simd: S, rows: &mut [Block; 64], first: usize) {
    let mut held = [u64x8::splat(simd, 0); 8];
    for (index, row) in held.iter_mut().enumerate() {
        *row = rows[first + index * STRIDE].load(simd);
    }
    swap_quarters(&mut held, [0, 1, 2, 3], 4, 4 * STRIDE as u32);
    swap_quarters(&mut held, [0, 1, 4, 5], 2, 2 * STRIDE as u32);
    swap_quarters(&mut held, [0, 2, 4, 6], 1, STRIDE as u32);
    for (index, row) in held.iter().enumerate() {
        rows[first + index * STRIDE].store(*row);
    }
}

/// In each square of `2 * side` bits, swaps the two quarters that lie off the diagonal.
#[inline(always)]
fn swap_quarters<S: Simd>(rows: &mut [u64x8<S>; 8], lows: [usize; 4], distance: usize, side: u32) {
    let low_halves = u64::MAX / ((1 << side) + 1);
    for &low in &lows {
        let swapped = (rows[low] >> side ^ rows[low + distance]) & low_halves;
        rows[low + distance] ^= swapped;
        rows[low] ^= swapped << side;
    }
}
