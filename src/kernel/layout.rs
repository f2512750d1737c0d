//! The order in which a symmetric matrix's lower triangle is packed.
//!
//! It is the order in which the LDL' kernel reads, so that its loads run straight through memory.
//! The first `d % 3` columns (the lead) come first: their own triangle, then three rows at a time.
//! The rest is cut into 3 x 3 tiles, taken down each column of tiles from the diagonal. Within any
//! piece the order is column by column.
//!
//! The real form `[[A, -B], [B, A]]` of a complex matrix starts with the lower triangles of `A` and
//! `B`, row by row and by turns, which is all that [`crout`](super::crout) reads. The entries that
//! only repeat those come last.
//!
//! A batch of one has the order of [`packed`] instead.

use std::cell::Cell;
use std::sync::Arc;

use super::dense::packed;
use super::lanes::is_dense;
use super::{Lanes, Level, position, triangle};
use crate::error::Result;
use crate::memory::reserved;

/// A thread keeps no layout of a larger size, at which making one is nothing beside using it.
const LARGEST_KEPT: usize = 256;

/// Where each entry of a `d` x `d` lower triangle lies.
pub(crate) struct Layout {
    d: usize,
    /// Whether these are the real forms of complex matrices.
    complex: bool,
    cells: Vec<[u16; 2]>,
    /// The positions of the diagonal entries.
    diagonal: Vec<usize>,
}

impl Layout {
    /// The thread's last layout of this kind, if it fits. Making one takes as long as validating a
    /// matrix, and the calls of a job seldom change their size.
    pub fn shared(d: usize, complex: bool, level: Level) -> Result<Arc<Self>> {
        thread_local!(static LAST: [Cell<Option<Arc<Layout>>>; 2] = Default::default());
        LAST.with(|last| {
            let slot = &last[usize::from(level.dense)];
            let layout = match slot.take().filter(|last| (last.d, last.complex) == (d, complex)) {
                Some(last) => last,
                None => Arc::new(Self::new(d, complex, level)?),
            };
            slot.set((d <= LARGEST_KEPT).then(|| Arc::clone(&layout)));
            Ok(layout)
        })
    }

    pub fn new(d: usize, complex: bool, Level { dense, .. }: Level) -> Result<Self> {
        let mut cells = reserved(triangle(d))?;
        let mut diagonal = reserved(d)?;
        if dense {
            packed::list_cells(d, complex, &mut cells);
            diagonal.extend((0..d).map(|i| packed::diagonal(d, complex, i)));
        } else if complex {
            let c = d as u16 / 2;
            let lower = || (0..c).flat_map(|i| (0..=i).map(move |j| (i, j)));
            cells.extend(lower().flat_map(|(i, j)| [[i, j], [c + i, j]]));
            cells.extend(lower().map(|(i, j)| [c + i, c + j]));
            cells.extend(lower().filter(|(i, j)| i != j).map(|(i, j)| [c + j, i]));
            diagonal.extend((0..cells.len()).filter(|&at| cells[at][0] == cells[at][1]));
        } else {
            diagonal.extend((0..d).map(|i| position(d, i, i)));
            cells.resize(triangle(d), [0, 0]);
            for j in 0..d {
                for i in j..d {
                    cells[position(d, i, j)] = [i as u16, j as u16];
                }
            }
        }
        Ok(Self { d, complex, cells, diagonal })
    }

    pub fn is_complex(&self) -> bool {
        self.complex
    }

    #[inline(always)]
    pub fn d(&self) -> usize {
        self.d
    }

    /// The size, if batches of `V` are in the order of the real LDL' kernel.
    #[inline(always)]
    pub fn tiled_size<V: Lanes>(&self) -> Option<usize> {
        (!is_dense::<V>() && !self.complex).then_some(self.d)
    }

    /// The number of entries.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// The (row, column) of each entry, in order.
    #[inline(always)]
    pub fn cells(&self) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.cells.iter().map(|&[i, j]| (i.into(), j.into()))
    }

    /// The position of the diagonal entry `i`.
    #[inline(always)]
    pub fn diagonal(&self, i: usize) -> usize {
        self.diagonal[i]
    }
}
