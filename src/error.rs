//! Every way a call can fail.

/// The result of a call into this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, with the position and cause of the input that led to it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A matrix is not symmetric (or Hermitian) positive definite.
    #[error("matrix {index} {cause}")]
    Matrix {
        /// The position of the first such matrix in its stack.
        index: usize,
        /// What is wrong with it.
        cause: Cause,
    },
    /// A signal has no covariance.
    #[error("signal {index} {cause}")]
    Signal {
        /// The position of the first such signal.
        index: usize,
        /// What is wrong with it.
        cause: SignalCause,
    },
    /// An argument has the wrong size or value.
    #[error("{0}")]
    Argument(String),
    /// The true result does not fit a 64-bit float.
    #[error("{0} is beyond the range of float64; rescale the input")]
    Range(String),
    /// A mean did not settle.
    #[error(
        "the mean did not converge (residual {0:.1e}): the matrices are too far apart or too \
         nearly singular"
    )]
    Convergence(f64),
    /// Working memory could not be had.
    #[error("cannot allocate {0} bytes of working memory")]
    Memory(usize),
    /// The system refused to start a thread.
    #[error("cannot start worker threads ({0}); ask for fewer")]
    Threads(String),
    /// The executor's observer asked to stop.
    #[error("the call was cancelled")]
    Cancelled,
}

/// Why a matrix was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The entry at (row, column) is NaN or infinite.
    #[error("has a NaN or infinite entry at [{0}, {1}]")]
    NotFinite(usize, usize),
    /// The entry at (row, column) differs from its mirror image by more than rounding.
    #[error("is not symmetric at [{0}, {1}]")]
    Asymmetric(usize, usize),
    /// This channel's variance is negative.
    #[error("has a negative variance in channel {0}")]
    NegativeVariance(usize),
    /// The whole diagonal is zero, but not the rest.
    #[error("has a diagonal of zeros")]
    ZeroDiagonal,
    /// An eigenvalue is clearly negative.
    #[error("is indefinite")]
    Indefinite,
    /// An eigenvalue is zero, as far as the input's precision can tell.
    #[error("is singular, with rank {rank}")]
    Singular {
        /// The number of eigenvalues that are not.
        rank: usize,
        /// The first channel with no variance, if there is one.
        flat: Option<usize>,
    },
}

/// Why a signal was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SignalCause {
    /// The value at (channel, sample) is NaN or infinite.
    #[error("has a NaN or infinite value in channel {0}, at sample {1}")]
    NotFinite(usize, usize),
    /// This channel's variance does not fit a 64-bit float.
    #[error("has a variance beyond the range of float64 in channel {0}")]
    Range(usize),
    /// Too many samples lie on one line or plane.
    #[error("has no Tyler estimate")]
    NoTylerEstimate,
}

/// Returns [`Error::Argument`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Argument(format!($($message)+)));
        }
    };
}
pub(crate) use require;
