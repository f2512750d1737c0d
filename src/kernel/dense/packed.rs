//! The order in which one large matrix's triangle is packed, and its determinant.
//!
//! It is the order in which the factorisation reads: panel by panel, first the rows above the
//! diagonal block and then that block's upper triangle, column by column. No padding is stored.
//!
//! The real form `[[A, -B], [B, A]]` of a complex matrix begins with the lower triangles of `A` and
//! of `B` in that order, which are all that its factorisation reads.

use super::{PANEL, Row, cholesky, hermitian, own_columns, padding, vectors, with_vectors};
use crate::error::Result;
use crate::kernel::ldl::Determinant;
use crate::kernel::{Lanes, triangle, vectorized};
use crate::memory::filled;

/// Writes the (row, column) of each entry of a `d` x `d` lower triangle, in order.
pub(crate) fn list_cells(d: usize, complex: bool, cells: &mut Vec<[u16; 2]>) {
    let c = d >> usize::from(complex);
    for columns in (0..c.div_ceil(PANEL)).map(|p| own_columns(c, p)) {
        let (first, end) = (columns.start as u16, columns.end as u16);
        for j in 0..first {
            cells.extend(std::array::from_fn::<_, PANEL, _>(|k| [first + k as u16, j]));
        }
        cells.extend((first..end).flat_map(|i| (first..=i).map(move |j| [i, j])));
    }
    if complex {
        let (len, c) = (cells.len(), c as u16);
        for (down, right) in [(c, 0), (c, c)] {
            cells.extend_from_within(..len);
            let start = cells.len() - len;
            cells[start..].iter_mut().for_each(|[i, j]| (*i, *j) = (*i + down, *j + right));
        }
        for k in 0..len {
            let [i, j] = cells[k];
            cells.extend((i != j).then_some([c + j, i]));
        }
    }
}

/// The position of the diagonal entry `i`.
pub(crate) fn diagonal(d: usize, complex: bool, i: usize) -> usize {
    let c = d >> usize::from(complex);
    let (before, i) = if i < c { (0, i) } else { (2 * triangle(c), i - c) };
    let first = own_columns(c, (i + padding(c)) / PANEL).start;
    before + triangle(first) + PANEL * first + triangle(i - first + 1) - 1
}

/// Scratch for the determinants of packed matrices of one size.
pub(crate) struct Factoriser {
    /// The size, in complex channels if there are imaginary parts.
    d: usize,
    /// Each panel, down to its diagonal block.
    real: Vec<Row>,
    imaginary: Option<Vec<Row>>,
}

/// Where a panel begins.
#[inline(always)]
fn start(p: usize) -> usize {
    PANEL * triangle(p)
}

impl Factoriser {
    /// For matrices whose real form has `d` rows.
    pub fn new(d: usize, complex: bool) -> Result<Self> {
        let d = d >> usize::from(complex);
        let part = || filled(Row::default(), start(d.div_ceil(PANEL)));
        Ok(Self { d, real: part()?, imaginary: complex.then(part).transpose()? })
    }

    /// The determinant of the real form of the sum of `N` packed matrices.
    pub fn determinant<const N: usize>(&mut self, terms: [&[f64]; N]) -> Determinant<f64> {
        with_vectors!(|zero| self.factorise(zero, terms));
        let (pad, mut determinant) = (padding(self.d), Determinant::one(0.0));
        for i in pad..pad + self.d {
            let root = self.real[start(i / PANEL) + i].0[i % PANEL];
            determinant.definite &= root > 0.0;
            determinant.mantissa *= root * root;
            if i % 4 == 3 {
                determinant.reduce();
            }
        }
        if self.imaginary.is_some() {
            determinant.mantissa *= determinant.mantissa;
            determinant.exponent *= 2.0;
            determinant.reduce();
        }
        determinant
    }

    fn factorise<V: Lanes, const N: usize>(&mut self, zero: V, terms: [&[f64]; N]) {
        let Self { d, real, imaginary } = self;
        let d = *d;
        let Some(imaginary) = imaginary else {
            return cholesky::factorise(zero, d, real, start, &|p, panel| {
                unpack(zero, d, p, terms, panel)
            });
        };
        let parts = [&mut real[..], &mut imaginary[..]];
        hermitian::factorise(zero, d, parts, start, &|p, [real, imaginary]| {
            unpack(zero, d, p, terms, real);
            unpack(zero, d, p, terms.map(|term| &term[triangle(d)..]), imaginary);
        });
    }
}

/// Writes panel `p` of the sum.
fn unpack<V: Lanes, const N: usize>(
    zero: V,
    d: usize,
    p: usize,
    mut terms: [&[f64]; N],
    panel: &mut [Row],
) {
    vectorized!(zero, {
        let columns = own_columns(d, p);
        let (above, corner) = panel[..PANEL * (p + 1)].split_at_mut(PANEL * p);
        for term in &mut terms {
            *term = &term[triangle(columns.start)..triangle(columns.end)];
        }
        for (i, row) in above.iter_mut().skip(padding(d)).enumerate() {
            for column in vectors::<V>() {
                let mut sum = zero.load(&terms[0][PANEL * i..][..PANEL][column..]);
                for term in &terms[1..] {
                    sum = sum + zero.load(&term[PANEL * i..][..PANEL][column..]);
                }
                row.store(column, sum);
            }
        }
        corner.fill(Row::default());
        let (mut at, skipped) = (PANEL * columns.start, PANEL - columns.len());
        for j in skipped..PANEL {
            for row in &mut corner[skipped..=j] {
                row.0[j] = terms[1..].iter().fold(terms[0][at], |sum, term| sum + term[at]);
                at += 1;
            }
        }
    })
}
