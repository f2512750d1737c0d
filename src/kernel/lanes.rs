//! The arithmetic that every kernel is written in: one number in each lane.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// A vector of floats. Holding one proves that the CPU has its instructions, which is why the
/// constructors take `self`; kernels pass a `zero` around for that purpose.
///
/// # Safety
///
/// The type must have the layout of `[f64; WIDTH]`, its alignment aside, and any floats must make
/// a valid value once one value exists.
pub(crate) unsafe trait Lanes:
    Copy
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const WIDTH: usize;
    type Mask: Copy
        + BitAnd<Output = Self::Mask>
        + BitOr<Output = Self::Mask>
        + Not<Output = Self::Mask>;

    /// Calls `body` with this type's instructions enabled. See [`vectorized`].
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;
    fn splat(self, value: f64) -> Self;
    /// The first `WIDTH` of `values`.
    fn load(self, values: &[f64]) -> Self;
    fn gather(self, lane: impl FnMut(usize) -> f64) -> Self;
    /// The lanes of `self` and `other` by turns: those from their first halves, then the rest.
    fn zip(self, other: Self) -> (Self, Self);
    /// `self * b + c`, fused where the CPU can.
    fn mul_add(self, b: Self, c: Self) -> Self;
    /// What rounding dropped from `self`, the product `a * b`.
    fn product_error(self, a: Self, b: Self) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    /// The sum over the lanes.
    fn total(self) -> f64;
    /// False where either side is NaN, like [`Lanes::le`].
    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// The mask with lane `i` in bit `i`.
    fn bits(mask: Self::Mask) -> u64;
    /// For a positive normal number, `(m, e)` with `self = m 2^e` and `m` in [√½, √2).
    fn frexp(self) -> (Self, Self);
    /// `2^self`, with `self` in [-1022, 1023] rounded to a whole number.
    fn round_exp2(self) -> Self;

    /// `c - self * b`, fused where the CPU can.
    #[inline(always)]
    fn neg_mul_add(self, b: Self, c: Self) -> Self {
        (-self).mul_add(b, c)
    }

    #[inline(always)]
    fn recip(self) -> Self {
        self.splat(1.0) / self
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self::select(other.lt(self), self, other)
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self::select(self.lt(other), self, other)
    }

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        Self::bits(mask) != 0
    }

    /// `ln(self 2^exponent)` for a positive normal `self`, to about one unit in the last place.
    #[inline(always)]
    fn ln_scaled(self, exponent: Self) -> Self {
        // ln m = 2 atanh s = 2s + s z P(z), with s = (m - 1)/(m + 1) and z = s² < 0.03.
        // P is a Chebyshev fit, good to 4e-16; highest power first.
        const P: [f64; 7] = [
            0.14617807153462828,
            0.15331611722050653,
            0.18182892432537032,
            0.22222211089379493,
            0.28571428626253836,
            0.3999999999989889,
            0.666666666666667,
        ];
        let (m, e) = self.frexp();
        let one = self.splat(1.0);
        let s = (m - one) / (m + one);
        let z = s * s;
        let mut p = self.splat(P[0]);
        for &coefficient in &P[1..] {
            p = p.mul_add(z, self.splat(coefficient));
        }
        s.mul_add(p.mul_add(z, self.splat(2.0)), (e + exponent) * self.splat(LN_2))
    }

    /// `ln(1 + self)`, to a few units in its own last place however small `self` is.
    #[inline(always)]
    fn ln_1p(self) -> Self {
        // Here five terms of the series are enough, and they need no division.
        let small = self.abs().lt(self.splat(5e-4));
        let mut series = self.splat(0.2);
        for coefficient in [-0.25, 1.0 / 3.0, -0.5] {
            series = series.mul_add(self, self.splat(coefficient));
        }
        let series = series.mul_add(self * self, self);
        if !Self::any(!small) {
            return series;
        }
        let (zero, one) = (self.splat(0.0), self.splat(1.0));
        let rounded = one + self;
        Self::select(small, series, rounded.ln_scaled(zero) + (self - (rounded - one)) / rounded)
    }

    /// For a positive number, subnormal or not, an `e` that brings `self 2^2e` near 1.
    #[inline(always)]
    fn balancing_exponent(self) -> Self {
        let round = self.splat(ROUND);
        self.frexp().1.neg_mul_add(self.splat(0.5), round) - round
    }

    #[inline(always)]
    fn lanes(&self) -> &[f64] {
        // SAFETY: the trait's contract gives `Self` the layout of `WIDTH` floats.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), Self::WIDTH) }
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [f64] {
        // SAFETY: as in `lanes`; and by the same contract, any floats leave a valid value.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::from_mut(self).cast(), Self::WIDTH) }
    }

    /// The number, if this type holds only one.
    #[inline(always)]
    fn single(self) -> Option<f64> {
        is_dense::<Self>().then(|| self.total())
    }

    /// Writes over the first `WIDTH` of `values`.
    #[inline(always)]
    fn store(self, values: &mut [f64]) {
        values[..Self::WIDTH].copy_from_slice(self.lanes());
    }

    /// Aligned floats, seen as vectors.
    #[inline(always)]
    fn view(self, values: &[f64]) -> &[Self] {
        // SAFETY: by the trait's contract, and since `self` exists, any floats are a valid value.
        let (misaligned, vectors, _) = unsafe { values.align_to() };
        assert!(misaligned.is_empty());
        vectors
    }

    #[inline(always)]
    fn view_mut(self, values: &mut [f64]) -> &mut [Self] {
        // SAFETY: as in `view`; and a vector holds nothing but floats.
        let (misaligned, vectors, _) = unsafe { values.align_to_mut() };
        assert!(misaligned.is_empty());
        vectors
    }
}

/// Whether a batch of `V` is one large matrix, which the [dense](super::dense) kernels work on.
/// Nothing outside the kernel may ask.
pub(super) const fn is_dense<V: Lanes>() -> bool {
    V::WIDTH == 1
}

/// Vectors, seen as floats.
#[inline(always)]
pub(super) fn floats<V: Lanes>(vectors: &[V]) -> &[f64] {
    // SAFETY: the trait's contract gives a vector the layout of `WIDTH` floats.
    unsafe { std::slice::from_raw_parts(vectors.as_ptr().cast(), vectors.len() * V::WIDTH) }
}

#[inline(always)]
pub(super) fn floats_mut<V: Lanes>(vectors: &mut [V]) -> &mut [f64] {
    // SAFETY: as in `floats`; and by the same contract, any floats leave a valid vector.
    unsafe { std::slice::from_raw_parts_mut(vectors.as_mut_ptr().cast(), vectors.len() * V::WIDTH) }
}

/// Compiles a function's body with the instructions of a vector's type.
///
/// Neither closures nor called functions inherit CPU features, so whatever the body calls on
/// vectors must be `#[inline(always)]` or use this macro itself.
macro_rules! vectorized {
    ($vector:expr, $body:expr) => {
        $crate::kernel::Lanes::enter(
            $vector,
            #[inline(always)]
            move || $body,
        )
    };
}
pub(crate) use vectorized;

/// Adding this rounds a small number to a whole one, and leaves it in the sum's lowest bits.
pub(crate) const ROUND: f64 = (3u64 << 51) as f64;
pub(super) const FRACTION_BITS: u32 = 52;
pub(super) const BIAS: u64 = 1023;
/// Added to a float's bits, this carries into the exponent just where the mantissa reaches √2.
pub(super) const CARRY: u64 = 1f64.to_bits() - FRAC_1_SQRT_2.to_bits();
pub(super) const FRACTION: u64 = (1 << FRACTION_BITS) - 1;

// SAFETY: a float is an array of one float.
unsafe impl Lanes for f64 {
    const WIDTH: usize = 1;
    type Mask = bool;

    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }
    fn splat(self, value: f64) -> Self {
        value
    }
    fn load(self, values: &[f64]) -> Self {
        values[0]
    }
    fn gather(self, mut lane: impl FnMut(usize) -> f64) -> Self {
        lane(0)
    }
    fn zip(self, other: Self) -> (Self, Self) {
        (self, other)
    }
    fn mul_add(self, b: Self, c: Self) -> Self {
        self * b + c
    }
    fn product_error(self, a: Self, b: Self) -> Self {
        a.mul_add(b, -self)
    }
    fn sqrt(self) -> Self {
        self.sqrt()
    }
    fn abs(self) -> Self {
        self.abs()
    }
    fn total(self) -> f64 {
        self
    }
    fn lt(self, other: Self) -> bool {
        self < other
    }
    fn le(self, other: Self) -> bool {
        self <= other
    }
    fn select(mask: bool, yes: Self, no: Self) -> Self {
        if mask { yes } else { no }
    }
    fn bits(mask: bool) -> u64 {
        mask.into()
    }
    fn frexp(self) -> (Self, Self) {
        let bits = self.to_bits().wrapping_add(CARRY);
        let mantissa = f64::from_bits((bits & FRACTION) + FRAC_1_SQRT_2.to_bits());
        (mantissa, (bits >> FRACTION_BITS) as f64 - BIAS as f64)
    }
    fn round_exp2(self) -> Self {
        f64::from_bits((self + (ROUND + BIAS as f64)).to_bits() << FRACTION_BITS)
    }
}
