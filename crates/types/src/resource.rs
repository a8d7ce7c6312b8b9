use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

/// How many resource types a cluster can have besides memory and vcores.
pub const MAX_EXTRA_RESOURCES: usize = 4;

/// An amount of every resource. Arithmetic saturates, since sizes come from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resource {
    pub memory_mb: u64,
    pub vcores: u32,
    /// GPUs and the like, in the order and units of the cluster's [`ExtraResource`] list.
    pub extra: [u64; MAX_EXTRA_RESOURCES],
}

impl Resource {
    pub const ZERO: Self = Self::new(0, 0);
    pub const UNLIMITED: Self =
        Self { extra: [u64::MAX; MAX_EXTRA_RESOURCES], ..Self::new(u64::MAX, u32::MAX) };

    pub const fn new(memory_mb: u64, vcores: u32) -> Self {
        Self { memory_mb, vcores, extra: [0; MAX_EXTRA_RESOURCES] }
    }

    /// Memory, vcores, then the extra resources.
    #[inline]
    pub fn amounts(self) -> [u64; 2 + MAX_EXTRA_RESOURCES] {
        let [a, b, c, d] = self.extra;
        [self.memory_mb, self.vcores.into(), a, b, c, d]
    }

    #[inline]
    pub fn from_amounts([memory_mb, vcores, extra @ ..]: [u64; 2 + MAX_EXTRA_RESOURCES]) -> Self {
        Self { memory_mb, vcores: vcores.try_into().unwrap_or(u32::MAX), extra }
    }

    /// Combines two amounts, resource by resource.
    #[inline]
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        let (ours, theirs) = (self.amounts(), other.amounts());
        Self::from_amounts(std::array::from_fn(|at| combine(ours[at], theirs[at])))
    }

    #[inline]
    pub fn fits_in(self, room: Self) -> bool {
        self.amounts().iter().zip(room.amounts()).all(|(&amount, room)| amount <= room)
    }

    #[inline]
    pub fn min_each(self, other: Self) -> Self {
        self.zip(other, u64::min)
    }

    #[inline]
    pub fn max_each(self, other: Self) -> Self {
        self.zip(other, u64::max)
    }

    pub fn times(self, count: u32) -> Self {
        Self::from_amounts(self.amounts().map(|amount| amount.saturating_mul(count.into())))
    }

    /// Rounds to the nearest unit, so that 10% of 10,240 MB is 1,024 MB however 0.1 is stored.
    pub fn scaled(self, factor: f64) -> Self {
        Self::from_amounts(self.amounts().map(|amount| (amount as f64 * factor).round() as u64))
    }
}

impl Add for Resource {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Resource {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl AddAssign for Resource {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resource {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Resource {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Memory and vcores only, since the extra resources' names are the cluster's.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = crate::text::memory(self.memory_mb);
        write!(f, "{memory} and {}", crate::text::count(self.vcores, "vcore"))
    }
}

/// A resource type that the operator has declared, such as `yarn.io/gpu`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtraResource {
    pub name: String,
    /// One of Hadoop's unit prefixes, or empty.
    pub unit: String,
}

/// Restates an amount in another of Hadoop's units, rounding down. `None` for an unknown unit.
pub fn convert_units(amount: u64, from: &str, to: &str) -> Option<u64> {
    let picos = |unit: &str| {
        let decimal =
            ["p", "n", "u", "m", "", "k", "M", "G", "T", "P"].iter().position(|&u| u == unit);
        let binary = || ["Ki", "Mi", "Gi", "Ti", "Pi"].iter().position(|&u| u == unit);
        (decimal.map(|at| 1000_u128.pow(at as u32)))
            .or_else(|| binary().map(|at| 1000_u128.pow(4) << (10 * (at + 1))))
    };
    Some(
        (u128::from(amount).saturating_mul(picos(from)?) / picos(to)?)
            .try_into()
            .unwrap_or(u64::MAX),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_and_decimal_units_differ() {
        assert_eq!(convert_units(100, "Gi", "Mi"), Some(102_400));
        assert_eq!(convert_units(100, "G", "Mi"), Some(95_367));
        assert_eq!(convert_units(1500, "m", ""), Some(1));
        assert_eq!(convert_units(1, "GB", "Mi"), None);
    }
}
