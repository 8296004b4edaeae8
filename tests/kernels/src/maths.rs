//! Every function of the maths layer.

use tilekit_kernels::math::{Floating, fast};
use tilekit_kernels::tile::*;

macro_rules! functions {
    (|$x:ident, $y:ident| $($name:literal => $value:expr,)*) => {
        /// The names of the functions that [`apply`](fn@apply) has, in the order of their numbers.
        pub const FUNCTIONS: &[&str] = &[$($name),*];

        fn function<T: Floating>(number: u32, $x: T, $y: T) -> T {
            let mut numbers = 0..;
            $(if numbers.next() == Some(number) {
                return $value;
            })*
            T::zero()
        }
    };
}

functions! {
    |x, y|
    "exp" => math::exp(x),
    "exp2" => math::exp2(x),
    "log" => math::log(x),
    "log2" => math::log2(x),
    "sqrt" => math::sqrt(x),
    "rsqrt" => math::rsqrt(x),
    "sin" => math::sin(x),
    "cos" => math::cos(x),
    "tanh" => math::tanh(x),
    "erf" => math::erf(x),
    "floor" => math::floor(x),
    "ceil" => math::ceil(x),
    "trunc" => math::trunc(x),
    "round" => math::round(x),
    "round_away" => math::round_away(x),
    "pow" => math::pow(x, y),
    "div" => x / y,
    "min" => math::min(x, y),
    "max" => math::max(x, y),
    "fast::exp" => fast::exp(x),
    "fast::exp2" => fast::exp2(x),
    "fast::log" => fast::log(x),
    "fast::log2" => fast::log2(x),
    "fast::recip" => fast::recip(x),
    "fast::sqrt" => fast::sqrt(x),
    "fast::rsqrt" => fast::rsqrt(x),
    "fast::sin" => fast::sin(x),
    "fast::cos" => fast::cos(x),
    "fast::tanh" => fast::tanh(x),
}

/// The function of that `number` of each `x` and `y`.
#[kernel(grid(N = 256), vector = 1)]
pub fn apply<T: Floating>(x: In<T, N>, y: In<T, N>, results: Out<T, N>, number: u32) {
    results.store(x.load().zip(y.load(), |x, y| function(number, x, y)));
}

/// The numbers from `first` on.
#[kernel(grid(N = 1024))]
pub fn counting(block: Block, numbers: Out<u32, N>, first: u32) {
    let starts: Tile<u32, Blocked<S, (), N>> = block.splat(first + numbers.origin()[1] as u32);
    numbers.store(starts.map_indexed(|start, _, column| start + column));
}
