//! Exact decimal numbers.

use num_bigint::{BigInt, Sign};

use super::super::call::Outcome;
use super::super::strconv;

/// The decimal places of a quotient.
const PLACES: i64 = 16;
/// Far beyond any float, and small enough to compute with at once.
const MAX_SHIFT: u32 = 2000;

/// `digits` times ten to the power of `exponent`.
pub(super) struct Decimal {
    digits: BigInt,
    exponent: i64,
}

impl Decimal {
    /// The shortest decimal that reads back as `number`.
    pub(super) fn of(number: f64) -> Outcome<Self> {
        let (mantissa, exponent) = strconv::scientific(number, None);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((&mantissa, ""));
        let digits = format!("{whole}{fraction}").parse().map_err(|_| "a number is not finite")?;
        Ok(Self { digits, exponent: exponent - fraction.len() as i64 })
    }

    pub(super) fn to_float(&self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }

    /// The unit is a byte.
    pub(super) fn size(&self) -> usize {
        usize::try_from(self.digits.bits() / 8).unwrap_or(usize::MAX)
    }

    /// The digits for an exponent that is no higher.
    fn digits_at(self, exponent: i64) -> Outcome<BigInt> {
        let shift = u32::try_from(self.exponent - exponent).ok().filter(|&shift| shift <= MAX_SHIFT);
        Ok(self.digits * BigInt::from(10).pow(shift.ok_or("a number has too many digits")?))
    }

    pub(super) fn add(self, other: Self) -> Outcome<Self> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Self { digits: self.digits_at(exponent)? + other.digits_at(exponent)?, exponent })
    }

    pub(super) fn subtract(self, other: Self) -> Outcome<Self> {
        self.add(Self { digits: -other.digits, ..other })
    }

    pub(super) fn multiply(self, other: Self) -> Outcome<Self> {
        Ok(Self { digits: self.digits * other.digits, exponent: self.exponent + other.exponent })
    }

    /// Rounds a half away from zero.
    pub(super) fn divide(self, other: Self) -> Outcome<Self> {
        if other.digits.sign() == Sign::NoSign {
            return Err("division by zero".into());
        }
        let dividend = Self { exponent: self.exponent + PLACES, ..self };
        let exponent = dividend.exponent.min(other.exponent);
        let (dividend, divisor) = (dividend.digits_at(exponent)?, other.digits_at(exponent)?);
        let magnitude = (dividend.magnitude() * 2_u8 + divisor.magnitude()) / (divisor.magnitude() * 2_u8);
        Ok(Self { digits: BigInt::from_biguint(dividend.sign() * divisor.sign(), magnitude), exponent: -PLACES })
    }
}
