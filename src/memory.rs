//! Allocation that reports failure instead of aborting the process.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::error::{Error, Result};

/// `vec![value; len]`, or [`Error::Memory`].
pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = reserved(len)?;
    items.resize(len, value);
    Ok(items)
}

/// `Vec::with_capacity(len)`, or [`Error::Memory`].
pub(crate) fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| Error::Memory(len.saturating_mul(size_of::<T>())))?;
    Ok(items)
}

/// `len` floats of a reused buffer, which start on a cache line and hold anything.
pub(crate) fn grow(buffer: &mut Vec<f64>, len: usize) -> Result<&mut [f64]> {
    if buffer.len() < len + SLACK {
        *buffer = filled(0.0, len + SLACK)?;
    }
    let start = buffer.as_ptr().align_offset(LINE);
    Ok(&mut buffer[start..][..len])
}

/// Zeroed floats that start on a cache line, which also suits the widest vector.
pub(crate) struct Buffer {
    storage: Storage,
    len: usize,
}

enum Storage {
    Heap(Vec<f64>),
    /// Pages are zeroed by whichever thread first writes to them, not serially beforehand.
    Pages(MmapMut),
}

const LINE: usize = 64;
/// Floats to spare, so that some start of a line has room after it.
const SLACK: usize = LINE / size_of::<f64>();
pub(crate) const HUGE_PAGE: usize = 2 << 20;

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<f64>());
        let storage = if bytes < HUGE_PAGE {
            Storage::Heap(filled(0.0, len + SLACK)?)
        } else {
            let pages = bytes
                .checked_next_multiple_of(HUGE_PAGE)
                .and_then(|size| MmapMut::map_anon(size).ok())
                .ok_or(Error::Memory(bytes))?;
            // Faults on 4 kB pages cost more than packing does. The advice may be declined.
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
            Storage::Pages(pages)
        };
        Ok(Self { storage, len })
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        let all = match &self.storage {
            Storage::Heap(floats) => floats,
            Storage::Pages(bytes) => bytemuck::cast_slice(bytes),
        };
        &all[all.as_ptr().align_offset(LINE)..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f64] {
        let all = match &mut self.storage {
            Storage::Heap(floats) => floats,
            Storage::Pages(bytes) => bytemuck::cast_slice_mut(bytes),
        };
        let start = all.as_ptr().align_offset(LINE);
        &mut all[start..][..self.len]
    }
}
