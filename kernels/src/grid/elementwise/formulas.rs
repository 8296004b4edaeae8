//! The functions of a map, which are run-time values.

use crate::epilogue::Activation;
use crate::instance::Extent;
use crate::math::{self, Floating, Number};
use crate::tile::{Distribution, Tile};

macro_rules! functions {
    ($($($(#[$doc:meta])* $variant:ident $name:literal,)* => $inputs:literal;)*) => {
        /// What a map computes from its inputs `a`, `b` and `c`, and from its scalars `alpha` and `beta`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum Elementwise {
            $($($(#[$doc])* $variant,)*)*
        }

        impl Elementwise {
            /// Every one.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            /// Its name on the command line.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $name,)*)*
                }
            }

            /// How many inputs it has.
            pub const fn inputs(self) -> usize {
                match self {
                    $($(Self::$variant)|* => $inputs,)*
                }
            }
        }
    };
}

functions! {
    /// `alpha`.
    Fill "fill",
    => 0;
    /// `-a`.
    Neg "neg",
    /// The magnitude.
    Abs "abs",
    /// `1 / a`.
    Recip "recip",
    /// `a * a`.
    Sqr "sqr",
    /// The square root.
    Sqrt "sqrt",
    /// `1 / sqrt(a)`.
    Rsqrt "rsqrt",
    /// `e^a`.
    Exp "exp",
    /// The natural logarithm.
    Log "log",
    /// The sine.
    Sin "sin",
    /// The cosine.
    Cos "cos",
    /// The hyperbolic tangent.
    Tanh "tanh",
    /// The error function.
    Erf "erf",
    /// The whole number at or above `a`.
    Ceil "ceil",
    /// The whole number at or below `a`.
    Floor "floor",
    /// The nearest whole number, and the even one at a tie.
    Round "round",
    /// The nearest whole number, and the one farther from zero at a tie.
    RoundAway "round-away",
    /// -1, 0 or 1. NaN gives 0.
    Sign "sign",
    /// `max(a, 0)`.
    Relu "relu",
    /// `1 / (1 + exp(-a))`.
    Sigmoid "sigmoid",
    /// `a * sigmoid(a)`.
    Silu "silu",
    /// `a * (1 + erf(a / sqrt(2))) / 2`.
    Gelu "gelu",
    /// GELU's tanh form.
    GeluTanh "gelu-tanh",
    /// `a` if it is positive, and otherwise `alpha * (exp(a) - 1)`.
    Elu "elu",
    /// `alpha * a + beta`.
    Affine "affine",
    /// `a` to the power of `alpha`.
    Powf "powf",
    => 1;
    /// `a + b`.
    Add "add",
    /// `a - b`.
    Sub "sub",
    /// `a * b`.
    Mul "mul",
    /// `a / b`. Integers round toward zero, and give 0 if `b` is 0.
    Div "div",
    /// The smaller, or NaN if either is.
    Min "min",
    /// The larger, or NaN if either is.
    Max "max",
    /// `a` to the power of `b`.
    Pow "pow",
    /// `silu(a) * b`.
    Swiglu "swiglu",
    /// `a == b`.
    Eq "eq",
    /// `a != b`.
    Ne "ne",
    /// `a < b`.
    Lt "lt",
    /// `a <= b`.
    Le "le",
    /// `a > b`.
    Gt "gt",
    /// `a >= b`.
    Ge "ge",
    => 2;
    /// `b` where the u8 `a` is not 0, and `c` elsewhere.
    Where "where",
    => 3;
}

impl Elementwise {
    /// Whether its result is u8, with 1 for true and 0 for false.
    pub const fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

/// A function with all that it needs.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Formula {
    /// The bits of `alpha` and `beta`, in the type of the arithmetic.
    pub scalars: [u64; 2],
    pub function: Elementwise,
    /// That of SiLU, SwiGLU or a GELU.
    pub activation: Activation,
    /// The elements of a vector. As an argument, it keeps a loop from being unrolled.
    pub elements: u32,
}

impl Formula {
    #[inline]
    pub(super) fn compare<N: Number, D: Distribution>(
        &self,
        a: Tile<N, D>,
        b: Tile<N, D>,
    ) -> Tile<u8, D> {
        match self.function {
            Elementwise::Eq => a.zip(b, |a: N, b: N| u8::from(a == b)),
            Elementwise::Ne => a.zip(b, |a: N, b: N| u8::from(a != b)),
            Elementwise::Lt => a.zip(b, |a: N, b: N| u8::from(a < b)),
            Elementwise::Le => a.zip(b, |a: N, b: N| u8::from(a <= b)),
            Elementwise::Gt => a.zip(b, |a: N, b: N| u8::from(a > b)),
            _ => a.zip(b, |a: N, b: N| u8::from(a >= b)),
        }
    }

    /// For a function of one input, `b` is `alpha`.
    #[inline]
    pub(super) fn apply<N: Mapped, D: Distribution>(
        &self,
        a: Tile<N, D>,
        b: Tile<N, D>,
    ) -> Tile<N, D> {
        let one = |holds: bool| crate::element::cast::<N>(u8::from(holds));
        match self.function {
            Elementwise::Add => a + b,
            Elementwise::Sub => a - b,
            Elementwise::Mul => a * b,
            Elementwise::Min => a.min(b),
            Elementwise::Max => a.max(b),
            Elementwise::Sqr => a * a,
            Elementwise::Relu => a.max(N::zero()),
            Elementwise::Sign => a.map(|a| N::difference(one(a > N::zero()), one(a < N::zero()))),
            _ => N::apply(self, a, b),
        }
    }

    /// For a function that is a lot of code. The elements of a tile of one row rotate through one copy.
    #[inline]
    fn rotating<N: Number, D: Distribution>(
        &self,
        mut a: Tile<N, D>,
        mut b: Tile<N, D>,
        function: impl Fn(N, N) -> N,
    ) -> Tile<N, D> {
        for _ in 0..self.elements {
            let result = function(a.register(0, 0), b.register(0, 0));
            [a, b] = [a, b].map(|all| {
                all.map_registers(|_, j| {
                    if j + 1 < D::OwnColumns::LENGTH { all.register(0, j + 1) } else { result }
                })
            });
        }
        a
    }

    #[inline]
    fn on_floats<F: Floating, D: Distribution>(&self, a: Tile<F, D>, b: Tile<F, D>) -> Tile<F, D> {
        let one = F::of(1);
        match self.function {
            Elementwise::Neg => -a,
            Elementwise::Abs => a.abs(),
            Elementwise::Affine => a.mul_add(b, F::from_bits(self.scalars[1])),
            Elementwise::Div => a / b,
            Elementwise::Recip => a.map(|a| one / a),
            Elementwise::Sqrt => a.sqrt(),
            Elementwise::Rsqrt => a.rsqrt(),
            Elementwise::Exp => a.exp(),
            Elementwise::Log => a.log(),
            Elementwise::Tanh => a.tanh(),
            Elementwise::Ceil => a.map(math::ceil),
            Elementwise::Floor => a.map(math::floor),
            Elementwise::Round => a.map(math::round),
            Elementwise::RoundAway => a.map(math::round_away),
            Elementwise::Sigmoid => (-a).exp().map(|power| one / (one + power)),
            Elementwise::Silu | Elementwise::Gelu | Elementwise::GeluTanh => self.activate(a),
            Elementwise::Swiglu => self.activate(a) * b,
            function => self.rotating(a, b, |a, b| match function {
                Elementwise::Sin => math::sin(a),
                Elementwise::Cos => math::cos(a),
                Elementwise::Erf => math::erf(a),
                // This form of `exp(a) - 1` cancels nothing.
                Elementwise::Elu if a < F::zero() => {
                    let half = math::tanh(a * F::of(0.5));
                    b * ((half + half) / (one - half))
                }
                Elementwise::Elu => a,
                _ => math::pow(a, b),
            }),
        }
    }

    #[inline]
    fn activate<F: Floating, D: Distribution>(&self, a: Tile<F, D>) -> Tile<F, D> {
        let mut values = D::OwnColumns::array(|j| a.register(0, j));
        Activation { is_relu: false, ..self.activation }.apply(values.as_mut());
        a.map_registers(|_, j| values[j])
    }

    #[inline]
    fn on_integers<N: Number, D: Distribution>(&self, a: Tile<N, D>, b: Tile<N, D>) -> Tile<N, D> {
        let negative = |a| N::difference(N::zero(), a);
        match self.function {
            Elementwise::Neg => a.map(negative),
            Elementwise::Abs => a.map(|a| if a < N::zero() { negative(a) } else { a }),
            Elementwise::Affine => a * b + N::from_bits(self.scalars[1]),
            Elementwise::Div => self.rotating(a, b, N::quotient),
            Elementwise::Fill => b,
            // The roundings.
            _ => a,
        }
    }
}

/// A type that maps compute in.
pub trait Mapped: Number {
    /// Whether it is an integer. Those instances also fill and select the bits of any type.
    const IS_INTEGER: bool;

    /// The functions that differ between floats and integers.
    #[doc(hidden)]
    fn apply<D: Distribution>(
        formula: &Formula,
        a: Tile<Self, D>,
        b: Tile<Self, D>,
    ) -> Tile<Self, D>;
}

macro_rules! mapped {
    ($($type:ty),*: $method:ident, $is_integer:literal) => {$(
        impl Mapped for $type {
            const IS_INTEGER: bool = $is_integer;

            #[inline]
            fn apply<D: Distribution>(formula: &Formula, a: Tile<Self, D>, b: Tile<Self, D>) -> Tile<Self, D> {
                formula.$method(a, b)
            }
        }
    )*};
}
mapped!(f32, f64: on_floats, false);
mapped!(u8, i16, u32, i32, i64: on_integers, true);
