//! The storage of a large matrix.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::{PANEL, Row};
use crate::error::Result;
use crate::memory::{Buffer, HUGE_PAGE};

/// From this many bytes on, clearing a whole huge page is cheaper than the faults on small ones,
/// which would take a fifth of a call at d = 400 (`make compare ARGS="--only large-jobs"`).
const WORTH_A_HUGE_PAGE: usize = HUGE_PAGE / 2;

/// Zeroed rows. Unlike a [`Buffer`], they can be indexed entry by entry at no extra cost.
pub(super) struct Rows {
    /// Points into `_owner`, whose floats stay where they are when it moves.
    rows: NonNull<[Row]>,
    _owner: Option<Buffer>,
}

// SAFETY: this owns the floats that it points to, as a `Vec` would.
unsafe impl Send for Rows {}
// SAFETY: the same; and a shared reference only reads them.
unsafe impl Sync for Rows {}

impl Rows {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len * size_of::<Row>();
        let bytes = if bytes < WORTH_A_HUGE_PAGE { bytes } else { bytes.max(HUGE_PAGE) };
        let mut owner = Buffer::zeroed(bytes / size_of::<f64>())?;
        let start = NonNull::from(&mut owner[..len * PANEL]).cast::<Row>();
        assert!(start.is_aligned());
        Ok(Self { rows: NonNull::slice_from_raw_parts(start, len), _owner: Some(owner) })
    }
}

impl Default for Rows {
    fn default() -> Self {
        Self { rows: NonNull::slice_from_raw_parts(NonNull::dangling(), 0), _owner: None }
    }
}

impl Deref for Rows {
    type Target = [Row];

    #[inline(always)]
    fn deref(&self) -> &[Row] {
        // SAFETY: the rows are aligned, live as long as `self`, and are reached through it alone.
        unsafe { self.rows.as_ref() }
    }
}

impl DerefMut for Rows {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Row] {
        // SAFETY: as in `deref`; and `self` is borrowed exclusively.
        unsafe { self.rows.as_mut() }
    }
}
