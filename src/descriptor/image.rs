//! Images, their regions, and the features of a pixel.

use super::gabor;

/// The numbers that describe a pixel. `x` is its column and `y` its row.
///
/// Derivatives are `[-1, 0, 1]/2` and `[1, -2, 1]`, taken on the whole image with the edge pixel
/// repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Features {
    /// `I, |Ix|, |Iy|, |Ixx|, |Iyy|` of a grey image.
    Texture,
    /// `I, x, y` and 40 Gabor magnitudes (five scales, each at eight angles) of a grey image.
    Face,
    /// `x, y, RGB, |RGB x|, |RGB y|, |RGB xx|, |RGB yy|` of an image whose pixels are triples.
    Person,
    /// This many planes, given one after another and taken as they are.
    Planes(usize),
}

impl Features {
    /// The number of features, which is the descriptor's size.
    pub fn size(self) -> usize {
        match self {
            Self::Texture => 5,
            Self::Face => 3 + gabor::FILTERS,
            Self::Person => 17,
            Self::Planes(count) => count,
        }
    }

    /// How many pixels away, along a row or a column, a pixel's features can look.
    pub fn reach(self) -> usize {
        match self {
            Self::Texture | Self::Person => 1,
            Self::Face => gabor::reach(),
            Self::Planes(_) => 0,
        }
    }

    /// The numbers that an image holds for each pixel.
    pub fn depth(self) -> usize {
        match self {
            Self::Texture | Self::Face => 1,
            Self::Person => 3,
            Self::Planes(count) => count,
        }
    }

    /// The plane of intensities that a plane was computed from, and whose rounding it inherits.
    pub(super) fn source_of(self, plane: usize) -> Option<usize> {
        match self {
            Self::Texture => Some(0),
            Self::Face => (plane == 0 || plane > 2).then_some(0),
            Self::Person => (plane >= 2).then(|| 2 + (plane - 2) % 3),
            Self::Planes(_) => Some(plane),
        }
    }
}

/// Pixels row by row, as the [`Features`] want them.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// `height * width * features.depth()` numbers.
    pub pixels: &'a [f64],
    /// The number of rows.
    pub height: usize,
    /// The number of columns.
    pub width: usize,
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The first row.
    pub top: usize,
    /// The first column.
    pub left: usize,
    /// The number of rows.
    pub height: usize,
    /// The number of columns.
    pub width: usize,
}

impl Image<'_> {
    pub(super) fn whole(&self) -> Region {
        Region { top: 0, left: 0, height: self.height, width: self.width }
    }
}

impl Region {
    pub(super) fn bottom(&self) -> usize {
        self.top.saturating_add(self.height)
    }

    pub(super) fn right(&self) -> usize {
        self.left.saturating_add(self.width)
    }

    pub(super) fn area(&self) -> usize {
        self.height * self.width
    }

    /// The smallest region that holds both.
    pub(super) fn union(self, other: Self) -> Self {
        let (top, left) = (self.top.min(other.top), self.left.min(other.left));
        let (bottom, right) = (self.bottom().max(other.bottom()), self.right().max(other.right()));
        Self { top, left, height: bottom - top, width: right - left }
    }

    /// Cuts it, row by row, into pieces of at most this size.
    pub(super) fn pieces(self, height: usize, width: usize) -> impl Iterator<Item = Self> {
        (self.top..self.bottom()).step_by(height).flat_map(move |top| {
            (self.left..self.right()).step_by(width).map(move |left| Self {
                top,
                left,
                height: height.min(self.bottom() - top),
                width: width.min(self.right() - left),
            })
        })
    }
}
