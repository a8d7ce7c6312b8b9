use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

/// An amount of memory and processors. Arithmetic saturates, since sizes come from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resource {
    pub memory_mb: u64,
    pub vcores: u32,
}

impl Resource {
    pub const ZERO: Self = Self::new(0, 0);

    pub const fn new(memory_mb: u64, vcores: u32) -> Self {
        Self { memory_mb, vcores }
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.memory_mb <= room.memory_mb && self.vcores <= room.vcores
    }

    pub fn min_each(self, other: Self) -> Self {
        Self::new(self.memory_mb.min(other.memory_mb), self.vcores.min(other.vcores))
    }

    pub fn max_each(self, other: Self) -> Self {
        Self::new(self.memory_mb.max(other.memory_mb), self.vcores.max(other.vcores))
    }

    pub fn times(self, count: u32) -> Self {
        Self::new(self.memory_mb.saturating_mul(count.into()), self.vcores.saturating_mul(count))
    }
}

impl Add for Resource {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(
            self.memory_mb.saturating_add(other.memory_mb),
            self.vcores.saturating_add(other.vcores),
        )
    }
}

impl Sub for Resource {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(
            self.memory_mb.saturating_sub(other.memory_mb),
            self.vcores.saturating_sub(other.vcores),
        )
    }
}

impl AddAssign for Resource {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resource {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Resource {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = crate::text::memory(self.memory_mb);
        write!(f, "{memory} and {}", crate::text::count(self.vcores, "vcore"))
    }
}
