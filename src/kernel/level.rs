//! Choosing the instruction set at run time.

use fearless_simd as fs;

use super::Lanes;
use super::simd::Vector;

#[cfg(target_arch = "x86_64")]
type Portable = fs::Sse2;
#[cfg(not(target_arch = "x86_64"))]
type Portable = fs::Fallback;

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Level(pub(crate) Token);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(fs::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fs::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fs::Neon),
    Baseline(Portable),
    #[cfg(feature = "emulate")]
    Emulated(Portable),
}

impl Level {
    /// Every level that this CPU has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let cpu = fs::Level::new();
        #[cfg(target_arch = "x86_64")]
        let portable = cpu.as_sse2();
        #[cfg(not(target_arch = "x86_64"))]
        let portable = Some(fs::Fallback::new());
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            cpu.as_avx512().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            cpu.as_avx2().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            cpu.as_neon().map(Token::Neon),
            portable.map(Token::Baseline),
            #[cfg(feature = "emulate")]
            portable.map(Token::Emulated),
        ];
        tokens.into_iter().flatten().map(Self)
    }

    /// The fastest level that this CPU has.
    pub fn best() -> Self {
        Self::available().next().expect("every CPU has a baseline")
    }

    /// `"avx512"`, `"avx2"`, `"neon"` or `"baseline"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Baseline(_) => "baseline",
            #[cfg(feature = "emulate")]
            Token::Emulated(_) => "emulated",
        }
    }

    /// The number of floats in one vector.
    pub fn width(self) -> usize {
        fn width<V: Lanes>(_: V) -> usize {
            V::WIDTH
        }
        dispatch!(self, |zero| width(zero))
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.0) == std::mem::discriminant(&other.0)
    }
}

pub(crate) fn native<S: fs::Simd>(simd: S) -> impl Lanes {
    Vector::<S, S::f64s>::zero(simd)
}

#[cfg(feature = "emulate")]
pub(crate) fn eight<S: fs::Simd>(simd: S) -> impl Lanes {
    Vector::<S, fs::f64x8<S>>::zero(simd)
}

/// Evaluates an expression, generic over [`Lanes`], with `zero` of the level's vector type.
macro_rules! dispatch {
    ($level:expr, |$zero:ident| $body:expr) => {{
        use $crate::kernel::level::{Token, native};
        match $level.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => dispatch!(@with $zero = native(simd), $body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => dispatch!(@with $zero = native(simd), $body),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => dispatch!(@with $zero = native(simd), $body),
            Token::Baseline(simd) => dispatch!(@with $zero = native(simd), $body),
            #[cfg(feature = "emulate")]
            Token::Emulated(simd) => {
                dispatch!(@with $zero = $crate::kernel::level::eight(simd), $body)
            }
        }
    }};
    (@with $zero:ident = $value:expr, $body:expr) => {{
        let $zero = $value;
        $body
    }};
}
pub(crate) use dispatch;
