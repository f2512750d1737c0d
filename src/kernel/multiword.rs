//! Double-word and triple-word arithmetic: a number is the exact sum of two or three floats, each
//! about a rounding of the one before. That gives 32 or 48 digits.

use super::dense::floats;
use super::{Lanes, vectorized};

/// `a + b` and what rounding dropped from it (Knuth).
#[inline(always)]
pub(crate) fn two_sum<V: Lanes>(a: V, b: V) -> [V; 2] {
    let sum = a + b;
    let from_b = sum - a;
    [sum, (a - (sum - from_b)) + (b - from_b)]
}

/// `a b` and what rounding dropped from it.
#[inline(always)]
fn two_product<V: Lanes>(a: V, b: V) -> [V; 2] {
    let product = a * b;
    [product, product.product_error(a, b)]
}

/// `a b + c`. The result's words may overlap: that does no harm in another `c`, but a factor must
/// first go through [`two_sum`].
#[inline(always)]
pub(crate) fn mul_add2<V: Lanes>(a: [V; 2], b: [V; 2], c: [V; 2]) -> [V; 2] {
    let [product, dropped] = two_product(a[0], b[0]);
    let [sum, carry] = two_sum(c[0], product);
    [sum, c[1] + (carry + a[0].mul_add(b[1], a[1].mul_add(b[0], dropped)))]
}

/// The same in three words, where a factor must first go through [`normalise`].
#[inline(always)]
pub(crate) fn mul_add3<V: Lanes>(a: [V; 3], b: [V; 3], c: [V; 3]) -> [V; 3] {
    let [top, dropped] = two_product(a[0], b[0]);
    let (left, right) = (two_product(a[0], b[1]), two_product(a[1], b[0]));
    let [first, carry] = two_sum(c[0], top);
    let mut third = a[0].mul_add(b[2], a[1].mul_add(b[1], a[2].mul_add(b[0], left[1] + right[1])));
    let mut second = dropped;
    for term in [left[0], right[0], carry, c[1]] {
        let [sum, carry] = two_sum(second, term);
        (second, third) = (sum, third + carry);
    }
    [first, second, third + c[2]]
}

/// The same sum in words that do not overlap, even if the first two had cancelled.
#[inline(always)]
pub(crate) fn normalise<V: Lanes>([a, b, c]: [V; 3]) -> [V; 3] {
    let [a, b] = two_sum(a, b);
    let [b, c] = two_sum(b, c);
    let [a, b] = two_sum(a, b);
    let [b, c] = two_sum(b, c);
    [a, b, c]
}

/// `1/a`, by two steps of Newton's method.
#[inline(always)]
pub(crate) fn recip3<V: Lanes>(a: [V; 3]) -> [V; 3] {
    let zero = a[0].splat(0.0);
    let mut inverse = [a[0].recip(), zero, zero];
    for _ in 0..2 {
        let residual = mul_add3([-a[0], -a[1], -a[2]], inverse, [zero.splat(1.0), zero, zero]);
        inverse = normalise(mul_add3(inverse, normalise(residual), inverse));
    }
    inverse
}

/// A sum in two words, to which `$step` adds a term for each entry of the arrays, as far as the first
/// one goes. A batch of one is summed a vector of entries at a time, so zeros must add nothing.
macro_rules! sum_terms {
    ($arrays:expr, |$sum:ident, $entries:pat_param| $step:expr) => {{
        use $crate::kernel::multiword::fold;
        let arrays = $arrays;
        let zero = arrays[0][0].splat(0.0);
        if zero.lanes().len() > 1 {
            fold(
                zero,
                arrays,
                #[inline(always)]
                |$sum, $entries| $step,
            )
        } else {
            $crate::kernel::dense::with_vectors!(|wide| {
                fold(
                    wide,
                    arrays,
                    #[inline(always)]
                    |$sum, $entries| $step,
                )
            })
        }
    }};
}
pub(crate) use sum_terms;

/// [`sum_terms`] in vectors of type `W`.
#[inline(always)]
pub(crate) fn fold<V: Lanes, W: Lanes, const N: usize>(
    zero: W,
    arrays: [&[V]; N],
    step: impl Fn([W; 2], [W; N]) -> [W; 2],
) -> [V; 2] {
    vectorized!(zero, {
        let (own, len) = (arrays[0][0], arrays[0].len() * V::WIDTH);
        let (mut numbers, mut entries, mut sum) = ([&[][..]; N], [zero; N], [zero; 2]);
        for k in 0..N {
            numbers[k] = &floats(arrays[k])[..len];
        }
        for at in 0..len / W::WIDTH {
            for k in 0..N {
                entries[k] = zero.load(&numbers[k][at * W::WIDTH..]);
            }
            sum = step(sum, entries);
        }
        if V::WIDTH > 1 {
            return [own.load(sum[0].lanes()), own.load(sum[1].lanes())];
        }
        for k in 0..N {
            let rest = &numbers[k][len - len % W::WIDTH..];
            entries[k] = zero.gather(|lane| rest.get(lane).copied().unwrap_or(0.0));
        }
        let ([highs, lows], mut total) = (step(sum, entries), [0.0; 2]);
        for (&high, &low) in highs.lanes().iter().zip(lows.lanes()) {
            let [sum, carry] = two_sum(total[0], high);
            total = [sum, total[1] + carry + low];
        }
        total.map(|word| own.splat(word))
    })
}
