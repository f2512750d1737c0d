//! The Stein divergence of close pairs, at six times the arithmetic of one determinant.
//!
//! Elimination runs on `X`, on `Y` and on their mean `M` at once. It keeps the three Schur
//! complements as `M + P + Q`, `M + P - Q` and `M`, where `Q` starts as `(X - Y)/2` and `P` as 0.
//! For a small difference, `Q` is of first order and `P` of second. Each is updated by terms of its
//! own order, so neither is ever the difference of larger numbers.
//!
//! With `m`, `p` and `q` the pivots, `2 J` is the sum of `log(1 + e)`, where
//! `e = (q² - p (2m + p)) / ((m + p)² - q²)`. Schur complements are concave, so `p` is never
//! positive and nothing cancels there either. Swapping `X` and `Y` only changes the sign of `Q`.

use crate::error::Result;
use crate::kernel::crout::{self, Element, Scalar};
use crate::kernel::{Lanes, Layout, position, triangle, vectorized};
use crate::memory::filled;

/// Past this `e`, one matrix's pivot is so much the smaller that `m + p - |q|` has lost digits.
/// Then `J` is over 2, and the plain formula is as good.
pub(super) const MAX_EXCESS: f64 = 99.0;

#[derive(Clone, Copy)]
struct Entry<T> {
    m: T,
    q: T,
    p: T,
}

/// The same three parts of a reciprocal or a multiplier, and `a = m + p`.
#[derive(Clone, Copy)]
struct Parts<T> {
    m: T,
    a: T,
    q: T,
    p: T,
}

#[derive(Clone, Copy)]
struct Pivot<V> {
    /// Minus the reciprocal.
    inverse: Parts<V>,
    excess: V,
}

impl<V: Lanes, T: Scalar<V>> Element<V> for Entry<T> {
    type Pivot = Pivot<V>;
    type Multiplier = Parts<T>;

    #[inline(always)]
    fn pivot(self) -> Pivot<V> {
        let (m, q, p) = (self.m.re(), self.q.re(), self.p.re());
        let a = m + p;
        let (of_mean, of_product) = (m.splat(-1.0) / m, ((a + q) * (a - q)).recip());
        let gap = a.neg_mul_add(p, q * q);
        Pivot {
            inverse: Parts {
                m: of_mean,
                a: -a * of_product,
                q: q * of_product,
                p: gap * of_product * of_mean,
            },
            excess: m.neg_mul_add(p, gap) * of_product,
        }
    }

    #[inline(always)]
    fn multiplier(self, pivot: &Pivot<V>) -> Parts<T> {
        let (Self { m, q, p }, r) = (self, pivot.inverse);
        let second_order = q.conjugate_mul_add(r.q, m.conjugate_times(r.p));
        let (of_mean, of_rest) = (m.conjugate_times(r.m), p.conjugate_mul_add(r.a, second_order));
        Parts {
            m: of_mean,
            a: of_mean.add(of_rest),
            q: q.conjugate_mul_add(r.a, m.add(p).conjugate_times(r.q)),
            p: of_rest,
        }
    }

    #[inline(always)]
    fn eliminate(self, u: Self, l: &Parts<T>) -> Self {
        // The products are summed first, so that one step need not wait for all of the last.
        Self {
            m: u.m.mul_add(l.m, self.m),
            q: self.q.add(u.m.add(u.p).mul_add(l.q, u.q.mul(l.a))),
            p: self.p.add(u.p.mul_add(l.a, u.m.mul_add(l.p, u.q.mul(l.q)))),
        }
    }
}

/// Scratch for real (`N = 1`) or complex (`N = 2`) pairs of one size.
pub(crate) struct Elimination<V, const N: usize> {
    rows: Vec<Entry<[V; N]>>,
    multipliers: Vec<[Parts<[V; N]>; 2]>,
    pivots: Vec<Pivot<V>>,
}

impl<V: Lanes, const N: usize> Elimination<V, N> {
    pub fn new(zero: V, channels: usize) -> Result<Self> {
        let ([m, a, q, p], inverse) =
            ([[zero; N]; 4], Parts { m: zero, a: zero, q: zero, p: zero });
        Ok(Self {
            rows: filled(Entry { m, q, p }, triangle(channels))?,
            multipliers: filled([Parts { m, a, q, p }; 2], channels)?,
            pivots: filled(Pivot { inverse, excess: zero }, channels)?,
        })
    }

    /// `J` of the real forms, and the lanes in which it can be trusted. `scales` balance the channels.
    pub fn compute(&mut self, layout: &Layout, x: &[V], y: &[V], scales: &[V]) -> (V, V::Mask) {
        vectorized!(x[0], {
            let (x, y) = (x.as_chunks::<N>().0, &y.as_chunks::<N>().0[..self.rows.len()]);
            for (((i, j), &x), &y) in layout.cells().step_by(N).zip(x).zip(y) {
                self.rows[triangle(i) + j] = Entry::new(x, y, scales[i] * scales[j]);
            }
            let Self { rows, multipliers, pivots } = self;
            // The level with eight lanes has 32 registers, and the others may have only 16.
            if N == 1 && V::WIDTH >= 8 {
                crout::factorise::<V, _, 2>(rows, multipliers, pivots, |_, entry| entry);
            } else {
                crout::factorise::<V, _, 1>(rows, multipliers, pivots, |_, entry| entry);
            }
            from_pivots(pivots, N)
        })
    }
}

/// A loop within `0..8`, written out: the compiler would not unroll a body this long.
macro_rules! each {
    ($i:ident in $start:expr, $end:expr, $body:expr) => {
        each!($i, $start..$end, $body, 0 1 2 3 4 5 6 7)
    };
    ($i:ident, $range:expr, $body:expr, $($value:literal)*) => {{
        $(let $i: usize = std::convert::identity($value); if $range.contains(&$i) { $body })*
    }};
}

/// The same for real pairs up to 8 x 8, where loops would cost more than their arithmetic. With
/// their variances in range, they need no balancing.
#[inline(never)]
pub(super) fn unrolled<V: Lanes, const D: usize, const LEAD: usize>(
    x: &[V],
    y: &[V],
) -> (V, V::Mask) {
    vectorized!(x[0], {
        let (x, y, one) = (&x[..triangle(D)], &y[..triangle(D)], x[0].splat(1.0));
        let mut rows = [[Entry::new([one], [one], one); D]; D];
        each!(i in 0, D, each!(j in 0, i + 1, {
            let at = position(D, i, j);
            rows[i][j] = Entry::new([x[at]], [y[at]], one);
        }));
        // Updating all later columns at each step keeps them out of the chain from pivot to pivot.
        let mut pivots = [rows[0][0].pivot(); D];
        each!(k in 0, D, {
            pivots[k] = rows[k][k].pivot();
            each!(j in k + 1, D, {
                let multiplier = rows[j][k].multiplier(&pivots[k]);
                for row in &mut rows[j..] {
                    row[j] = row[j].eliminate(row[k], &multiplier);
                }
            });
        });
        from_pivots(&pivots, 1)
    })
}

impl<V: Lanes, const N: usize> Entry<[V; N]> {
    #[inline(always)]
    fn new(x: [V; N], y: [V; N], scale: V) -> Self {
        let mut entry = Self { m: x, q: x, p: [scale.splat(0.0); N] };
        for part in 0..N {
            let (x, y) = (x[part] * scale, y[part] * scale);
            (entry.m[part], entry.q[part]) = (x + y, x - y);
        }
        entry
    }
}

/// `J`, where each pivot stands for `copies` of the real form's.
#[inline(always)]
fn from_pivots<V: Lanes>(pivots: &[Pivot<V>], copies: usize) -> (V, V::Mask) {
    // The product of the `1 + e`, less 1.
    let zero = pivots[0].excess.splat(0.0);
    let (mut excess, mut sound) = (zero, zero.le(zero));
    for pivot in pivots {
        excess = pivot.excess.mul_add(excess, excess + pivot.excess);
        sound = sound & zero.le(pivot.excess) & pivot.excess.lt(zero.splat(MAX_EXCESS));
    }
    (excess.ln_1p() * zero.splat(copies as f64 / 2.0), sound)
}
