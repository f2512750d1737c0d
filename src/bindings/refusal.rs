//! The exception for a stack that holds a bad matrix.

use pyo3::prelude::*;

use super::call::Call;
use crate::spd::{Kind, is_symmetric};
use crate::{Cause, Error, Executor, Stack, is_spd};

pyo3::import_exception!(spdiv._core.errors, NotPositiveDefiniteError);

/// What a call requires of each matrix of a stack.
#[derive(Clone, Copy)]
pub(super) enum Needs {
    Symmetric,
    /// The same, with any sign on the diagonal.
    Logarithm,
    Definite,
}

impl Needs {
    fn met(self, stack: Stack<'_>, executor: &Executor<'_>) -> crate::Result<Vec<bool>> {
        match self {
            Self::Symmetric => is_symmetric(stack, Kind::Covariance, executor),
            Self::Logarithm => is_symmetric(stack, Kind::Logarithm, executor),
            Self::Definite => is_spd(stack, executor),
        }
    }
}

impl Call {
    /// Runs `work`, whose [`Error::Matrix`] is about the stack that the caller calls `name`. The
    /// exception then also says how many of its matrices fail.
    pub fn run_on<T: Send>(
        &self,
        py: Python<'_>,
        (stack, name, needs): (Stack<'_>, &str, Needs),
        work: impl FnOnce(&Executor<'_>) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let (index, cause) = match self.attempt(py, work)? {
            Err(Error::Matrix { index, cause }) => (index, cause),
            other => return Ok(other?),
        };
        let met = self.run(py, |executor| needs.met(stack, executor))?;
        let count = met.iter().filter(|&&met| !met).count().max(1);
        let (cause, channels, rank) = match cause {
            Cause::NotFinite(i, j) => ("not finite", vec![i, j], None),
            Cause::Asymmetric(i, j) => ("asymmetric", vec![i, j], None),
            Cause::NegativeVariance(i) => ("negative variance", vec![i], None),
            Cause::ZeroDiagonal => ("zero diagonal", vec![], None),
            Cause::Indefinite => ("indefinite", vec![], None),
            Cause::Singular { rank, flat: Some(i) } => ("flat channel", vec![i], Some(rank)),
            Cause::Singular { rank, flat: None } => ("singular", vec![], Some(rank)),
        };
        let (name, size) = (name.to_owned(), stack.channels());
        let fields = (name, index, cause, channels, rank, size, count, met.len());
        Err(NotPositiveDefiniteError::new_err(fields))
    }
}
