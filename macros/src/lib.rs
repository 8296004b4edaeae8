//! The `#[kernel]` attribute. Use it through `tilekit-kernels`.

mod expand;
mod parameters;
mod tiling;

use proc_macro::TokenStream;

/// Makes a kernel of a function over tiles.
///
/// ```text
/// #[kernel(grid(M = 128, N = 128), loops(K = 32), threads = 256, vector = 8, waves_n = 2)]
/// pub fn matmul<T: Half>(a: In<T, M, K>, b: In<T, K, N>, c: Out<T, M, N>, ...) { ... }
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | `grid(AXIS = TILE, ...)` | the axes along which each tile has blocks of its own, the slowest first |
/// | `loops(AXIS = TILE, ...)` | the axes of which each block sees all |
/// | `threads` | those of a block, from 64 to 1024. The default is 256 |
/// | `vector` | the neighbouring columns that a thread holds. The default is 4 |
/// | `waves_n` | the waves that share an accumulator's columns. A kernel that uses the matrix cores gives it |
///
/// Every number is a power of two, and there are at most seven axes. Each is a field of the kernel's
/// tiling, in lower case, which a line of a `catalog!` may set. In the function each axis is a type,
/// and `S` is the block's `Setup`.
///
/// | Parameter | What the function gets | What its caller gives |
/// |---|---|---|
/// | `Block` | the block | |
/// | `In<T, AXIS, ...>` | its part of an input | `&Tensor` |
/// | `Out<T, AXIS, ...>` | its part of an output, which has every axis of the grid | `&mut Tensor` |
/// | `SharedTile<T, AXIS, AXIS>` | shared memory | |
/// | a number | the same | the same |
///
/// A tensor's last two axes are the rows and the columns of its tiles. One axis alone is the columns,
/// and `AXIS, ()` is the rows. Any before those are batch axes: of the grid, with a tile of 1.
///
/// The attribute writes a module of the function's name, for `catalog!`, and a function of the same
/// name that the host calls for `Stream::launch`.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let expanded = || expand::expand(&syn::parse(options)?, syn::parse(function)?);
    expanded().unwrap_or_else(syn::Error::into_compile_error).into()
}
