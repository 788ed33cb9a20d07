use std::ops::{Add, AddAssign, Mul, Sub};

/// A quantity in millionths, so that reserving and releasing never drifts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(i64);

const SCALE: f64 = 1e6;

impl Amount {
    pub const ZERO: Amount = Amount(0);
    pub const ONE: Amount = Amount(SCALE as i64);
    /// More than any job may ask for, with room to add to it.
    pub const PLENTY: Amount = Amount(i64::MAX / 2);
    /// The most that a job may ask for, in its resource's unit.
    pub const MOST: f64 = 1e12;

    /// The nearest amount. Unknown is nothing.
    #[inline]
    pub fn of(value: f64) -> Self {
        Amount(((value * SCALE + 0.5f64.copysign(value)) as i64).clamp(-Self::PLENTY.0, Self::PLENTY.0))
    }

    #[inline]
    pub fn get(self) -> f64 {
        self.0 as f64 / SCALE
    }

    /// How often `each` fits in this.
    #[inline]
    pub fn holds(self, each: Amount) -> u32 {
        if self.0 < 0 {
            0
        } else {
            self.0.checked_div(each.0).map_or(u32::MAX, |times| times.min(u32::MAX.into()) as u32)
        }
    }
}

impl Add for Amount {
    type Output = Amount;

    fn add(self, other: Amount) -> Amount {
        Amount(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        *self = *self + other;
    }
}

impl Sub for Amount {
    type Output = Amount;

    fn sub(self, other: Amount) -> Amount {
        Amount(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Amount {
    type Output = Amount;

    fn mul(self, times: i64) -> Amount {
        Amount(self.0.saturating_mul(times))
    }
}
