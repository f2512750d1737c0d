//! Matrices, one in each lane: their storage, and the work that goes entry by entry.
//!
//! A few columns share a *panel*, which is stored row by row, and the size is padded to whole
//! panels. In lanes a panel has three columns, for a 3 x 3 register tile, and the padding comes
//! last. One [dense](super::dense) matrix has eight, a cache line, and its padding comes first,
//! where the sums of a factorisation are shortest.

use std::ops::{Index, IndexMut, Range};
use std::ptr;

use super::lanes::is_dense;
use super::{Lanes, vectorized};
use crate::error::Result;
use crate::memory::{Buffer, PAGED_MATRIX, reserved};

/// The columns of a dense matrix's panel.
pub(super) const DENSE_PANEL: usize = 8;

/// Which entries of an operand can be other than zero.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Full,
    Lower,
}

/// Only the operands and results of products may be other than square.
#[repr(C)]
pub(crate) struct Matrices<V> {
    /// The number of rows.
    pub(super) d: usize,
    pub(super) columns: usize,
    /// The rows from the start of one panel to that of the next.
    pub(super) stride: usize,
    pub(super) entries: Buffer<V>,
    zero: V,
}

impl<V: Lanes> Index<(usize, usize)> for Matrices<V> {
    type Output = V;

    #[inline(always)]
    fn index(&self, cell: (usize, usize)) -> &V {
        &self.entries[self.place(cell)]
    }
}

impl<V: Lanes> IndexMut<(usize, usize)> for Matrices<V> {
    #[inline(always)]
    fn index_mut(&mut self, cell: (usize, usize)) -> &mut V {
        let place = self.place(cell);
        &mut self.entries[place]
    }
}

impl<V: Lanes> Matrices<V> {
    /// The columns of a panel.
    pub(super) const PANEL: usize = if is_dense::<V>() { DENSE_PANEL } else { 3 };

    /// A matrix of zeros. Nothing in the padding ever reaches its own entries.
    pub fn new(zero: V, d: usize) -> Result<Self> {
        Self::rectangular(zero, d, d)
    }

    pub fn rectangular(zero: V, d: usize, columns: usize) -> Result<Self> {
        // An odd stride puts a dense matrix's panels on different cache sets.
        let stride = d.next_multiple_of(Self::PANEL) + usize::from(is_dense::<V>());
        let (zero, len) = (zero.splat(0.0), stride * columns.next_multiple_of(Self::PANEL));
        // SAFETY: by the contract of `Lanes`, and since a `V` exists, any floats are a valid value.
        let entries = unsafe { Buffer::new(zero, len, PAGED_MATRIX)? };
        Ok(Self { d, columns, stride, entries, zero })
    }

    /// The padding that comes before `len` rows or columns.
    #[inline(always)]
    pub(super) const fn padding(len: usize) -> usize {
        if is_dense::<V>() { len.wrapping_neg() % DENSE_PANEL } else { 0 }
    }

    /// Which of `count` columns lie in panel `p`, and the padding that it has before them.
    #[inline(always)]
    pub(super) fn own_columns(count: usize, p: usize) -> (Range<usize>, usize) {
        let (first, left) = (Self::PANEL * p, Self::padding(count));
        (
            first.saturating_sub(left)..count.min(first + Self::PANEL - left),
            left.saturating_sub(first),
        )
    }

    #[inline(always)]
    pub(super) fn place(&self, (i, j): (usize, usize)) -> usize {
        let (i, j) = (i + Self::padding(self.d), j + Self::padding(self.columns));
        (j / Self::PANEL * self.stride + i) * Self::PANEL + j % Self::PANEL
    }

    /// The rows of each panel, without those of the padding.
    #[inline(always)]
    pub(super) fn panels_mut(&mut self) -> impl Iterator<Item = &mut [V]> {
        let (top, len) = (Self::padding(self.d) * Self::PANEL, self.d * Self::PANEL);
        let panels = self.entries.chunks_exact_mut(self.stride * Self::PANEL);
        panels.map(move |panel| &mut panel[top..][..len])
    }

    /// The same matrix, for the dense kernels.
    #[inline(always)]
    pub(super) fn as_dense(&self) -> &Matrices<f64> {
        assert!(is_dense::<V>());
        // SAFETY: one lane has the layout of a float, and `repr(C)` fixes the order of the fields.
        unsafe { &*ptr::from_ref(self).cast() }
    }

    #[inline(always)]
    pub(super) fn as_dense_mut(&mut self) -> &mut Matrices<f64> {
        assert!(is_dense::<V>());
        // SAFETY: as in `as_dense`; and any float leaves a valid lane.
        unsafe { &mut *ptr::from_mut(self).cast() }
    }

    /// The numbers of rows and of columns.
    #[inline(always)]
    pub fn size(&self) -> (usize, usize) {
        (self.d, self.columns)
    }

    /// Sets each entry from its row and column, in the order of the storage.
    #[inline(always)]
    pub fn fill(&mut self, mut entry: impl FnMut(usize, usize) -> V) {
        let count = self.columns;
        for (p, panel) in self.panels_mut().enumerate() {
            let (columns, left) = Self::own_columns(count, p);
            if is_dense::<V>() && left == 0 {
                fill_dense_panel(panel, columns.start, &mut entry);
                continue;
            }
            if !is_dense::<V>() && columns.len() == 3 {
                let j = columns.start;
                for (i, row) in panel.as_chunks_mut().0.iter_mut().enumerate() {
                    *row = [entry(i, j), entry(i, j + 1), entry(i, j + 2)];
                }
                continue;
            }
            for (i, row) in panel.chunks_exact_mut(Self::PANEL).enumerate() {
                for (j, slot) in columns.clone().zip(&mut row[left..]) {
                    *slot = entry(i, j);
                }
            }
        }
    }

    /// Sets each entry from the same entry of other matrices of its size, and the padding likewise.
    #[inline(always)]
    pub fn combine<const N: usize>(&mut self, others: [&Self; N], entry: impl Fn([V; N]) -> V) {
        let zero = self.zero();
        let out = &mut *self.entries;
        let mut sources = [&[] as &[V]; N];
        for (source, other) in sources.iter_mut().zip(others) {
            *source = &other.entries[..out.len()];
        }
        for k in 0..out.len() {
            let mut entries = [zero; N];
            for n in 0..N {
                entries[n] = sources[n][k];
            }
            out[k] = entry(entries);
        }
    }

    /// Folds the entries in a part for each column of a panel, and joins those. With `upper`, it
    /// leaves out the entries below the diagonal.
    #[inline(always)]
    fn fold(&self, upper: bool, step: impl Fn(V, V) -> V, join: impl Fn(V, V) -> V) -> V {
        let (mut parts, width) = ([self.zero(); DENSE_PANEL], Self::PANEL);
        for (p, panel) in self.entries.chunks_exact(self.stride * width).enumerate() {
            let (columns, left) = Self::own_columns(self.columns, p);
            let panel = &panel[Self::padding(self.d) * width..];
            // The rows that count in every column of the panel.
            let whole = if upper { columns.start } else { self.d };
            let whole = if columns.len() < width { 0 } else { whole };
            for row in panel[..whole * width].chunks_exact(width) {
                for k in 0..width {
                    parts[k] = step(parts[k], row[k]);
                }
            }
            for (k, j) in (left..width).zip(columns) {
                let end = if upper { j + 1 } else { self.d };
                for row in panel[whole * width..end * width].chunks_exact(width) {
                    parts[k] = step(parts[k], row[k]);
                }
            }
        }
        for k in 1..width {
            parts[0] = join(parts[0], parts[k]);
        }
        parts[0]
    }

    /// The largest size of an entry.
    pub fn largest(&self) -> V {
        self.largest_of(false)
    }

    /// The same, on and above the diagonal.
    pub fn largest_upper(&self) -> V {
        self.largest_of(true)
    }

    fn largest_of(&self, upper: bool) -> V {
        vectorized!(self.zero(), {
            self.fold(
                upper,
                #[inline(always)]
                |most, entry| most.max(entry.abs()),
                V::max,
            )
        })
    }

    /// The sum of the squares of the entries.
    pub fn squared_norm(&self) -> V {
        vectorized!(self.zero(), {
            self.fold(
                false,
                #[inline(always)]
                |sum, entry| entry.mul_add(entry, sum),
                V::add,
            )
        })
    }

    /// Adds `factor other`; if `upper`, what lies below the diagonal is left undefined.
    #[inline(always)]
    pub fn add_scaled(&mut self, other: &Self, factor: V, upper: bool) {
        let (width, len) = (Self::PANEL, self.stride * Self::PANEL);
        for (p, panel) in self.entries.chunks_exact_mut(len).enumerate() {
            let terms =
                &other.entries[p * len..][..if upper { (p + 1) * width * width } else { len }];
            for (sums, terms) in panel.chunks_exact_mut(width).zip(terms.chunks_exact(width)) {
                for k in 0..width {
                    sums[k] = terms[k].mul_add(factor, sums[k]);
                }
            }
        }
    }

    /// Copies the upper triangle onto the lower one.
    pub fn mirror_upper(&mut self) {
        self.map_mirror_images(|upper, _| (upper, upper));
    }

    /// Subtracts the transpose.
    pub fn subtract_transpose(&mut self) {
        self.map_mirror_images(
            #[inline(always)]
            |upper, lower| (upper - lower, lower - upper),
        );
        for i in 0..self.d {
            self[(i, i)] = self.zero;
        }
    }

    pub(super) fn transpose(&mut self) {
        self.map_mirror_images(|upper, lower| (lower, upper));
    }

    /// Maps each entry above the diagonal and its mirror image, a square block at a time.
    #[inline(always)]
    fn map_mirror_images(&mut self, map: impl Fn(V, V) -> (V, V)) {
        vectorized!(self.zero(), {
            let (n, area, len) = (Self::PANEL, Self::PANEL.pow(2), self.stride * Self::PANEL);
            for p in 0..self.d.div_ceil(n) {
                let (earlier, panel) = self.entries.split_at_mut(p * len);
                for q in 0..p {
                    let upper = &mut panel[q * area..][..area];
                    let lower = &mut earlier[q * len + p * area..][..area];
                    for i in 0..n {
                        for j in 0..n {
                            (upper[i * n + j], lower[j * n + i]) =
                                map(upper[i * n + j], lower[j * n + i]);
                        }
                    }
                }
                let own = &mut panel[p * area..][..area];
                for j in 0..n {
                    for i in 0..j {
                        (own[i * n + j], own[j * n + i]) = map(own[i * n + j], own[j * n + i]);
                    }
                }
            }
        })
    }

    #[inline(always)]
    pub(super) fn zero(&self) -> V {
        self.zero.splat(0.0)
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.entries.fill(self.zero);
    }

    /// Copies a matrix of the same size.
    pub fn copy_from(&mut self, other: &Self) {
        self.entries.copy_from_slice(&other.entries);
    }

    /// Where these `(row, column)` entries lie in the storage, for [`Matrices::scatter`].
    pub fn places(&self, cells: impl ExactSizeIterator<Item = (usize, usize)>) -> Result<Vec<u32>> {
        let mut places = reserved(cells.len())?;
        places.extend(cells.map(|cell| self.place(cell) as u32));
        Ok(places)
    }

    /// Overwrites the entries at those places. It spares a loop the divisions of indexing.
    #[inline(always)]
    pub fn scatter(&mut self, places: &[u32], values: &[V]) {
        let storage = &mut *self.entries;
        for (&place, &value) in places.iter().zip(values) {
            storage[place as usize] = value;
        }
    }

    /// Reads the matrix from its columns, one after another.
    #[inline(always)]
    pub fn set_columns(&mut self, columns: &[V]) {
        let d = self.d;
        self.fill(
            #[inline(always)]
            |i, j| columns[j * d + i],
        );
    }

    /// Writes the matrix's columns, one after another.
    #[inline(always)]
    pub fn write_columns(&self, columns: &mut [V]) {
        for (j, column) in columns.chunks_exact_mut(self.d).enumerate() {
            for (i, entry) in column.iter_mut().enumerate() {
                *entry = self[(i, j)];
            }
        }
    }

    #[inline(always)]
    pub fn trace(&self) -> V {
        let mut trace = self[(0, 0)];
        for i in 1..self.d {
            trace = trace + self[(i, i)];
        }
        trace
    }
}

/// As a function of its own, this tells the compiler that writing the panel changes nothing that
/// `entry` reads, so that the places of the operands' columns are worked out once.
#[inline(never)]
fn fill_dense_panel<V>(panel: &mut [V], first: usize, entry: &mut impl FnMut(usize, usize) -> V) {
    for (i, row) in panel.as_chunks_mut::<DENSE_PANEL>().0.iter_mut().enumerate() {
        for k in 0..DENSE_PANEL {
            row[k] = entry(i, first + k);
        }
    }
}
