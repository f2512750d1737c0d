//! Covariance matrices of signals, and of the features of image regions.

mod batch;
mod derivatives;
mod gabor;
mod image;
mod moments;
mod octaves;
mod planes;
mod regions;
mod running;
mod signals;
mod summary;

pub use image::{Image, Region};
pub use planes::Features;
pub use regions::describe;
pub use signals::{
    BandPass, Estimator, Signals, band_pass, covariances, estimate_covariances, spatial_filter,
};
pub use signals::{Motifs, Trials, View};
pub use summary::summarise;
