//! The public interface, at every SIMD level that this CPU has, against plain scalar code.

mod descriptor;
mod divergence;
mod executor;
mod function;
mod matrices;
mod mean;
mod reduce;
mod spd;
mod support;
