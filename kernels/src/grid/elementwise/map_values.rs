//! A function of each element of up to three inputs, which broadcast.

use core::marker::PhantomData;

pub use super::formulas::Elementwise;
#[doc(hidden)]
pub use super::formulas::{Formula, Mapped};
pub use super::thread_tile::Tiling;
use super::thread_tile::{Computed, Spaced, ThreadTile, ThreadTiles};
use crate::arch::{Arch, Gpu, Words};
use crate::element::Element;
use crate::grid::rows::chunks::Ahead;
use crate::instance::{Extent, Extents, Kernel, Template, Tiled};
use crate::layout::Index;
use crate::tile::{Arranged, Config, Distribution, Tile};

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    pub formula: Formula,
    pub mask: Spaced<I>,
    pub a: Spaced<I>,
    pub b: Spaced<I>,
    pub y: Spaced<I>,
    /// Of `a` and `b`.
    pub ahead: [Ahead; 2],
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Computed<As: Mapped>, I: Index, C: Tiled<Tiling, Index = I> + Extents> Kernel
    for Instance<T, C>
{
    type Args = Args<I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        const { assert!(C::TILING.slice_rows == 1, "a thread's tile has one row") };
        let (tile, formula) = (args.tiles.own::<C, _>(gpu), &args.formula);
        let (has_b, selects) =
            (args.b.tensor.is_given(), T::As::IS_INTEGER && args.mask.tensor.is_given());
        tile.prefetch(&args.a.tensor, args.ahead[0]);
        tile.prefetch(&args.b.tensor, args.ahead[1]);
        let absent = tile.splat([0; 4]);
        let mut a = if args.a.tensor.is_given() { tile.load_packed::<T>(&args.a) } else { absent };
        let mut b = if has_b { tile.load_packed::<T>(&args.b) } else { absent };
        let mut mask = if selects { tile.load_packed::<u8>(&args.mask) } else { absent };

        // All the loads are in flight at once. The vectors then rotate through one copy of the functions,
        // so only one at a time takes registers in its wider type.
        let mut run =
            tile.first_run(Vector::<_, C>::new(tile.distribution.block(), [1; 2], [1; 2]));
        loop {
            let alpha = run.splat(T::As::from_bits(formula.scalars[0]));
            let (x, other) = (take::<T, _, _, _>(&run, &mut a), take::<T, _, _, _>(&run, &mut b));
            let (x, other) = (x.cast::<T::As>(), if has_b { other.cast() } else { alpha });
            if formula.function.is_comparison() {
                run.store(&args.y, formula.compare(x, other));
            } else {
                let mask = take::<u8, _, _, _>(&run, &mut mask).map(|mask| mask != 0);
                let y = if selects { x.select(mask, other) } else { formula.apply(x, other) };
                run.store(&args.y, y.cast::<T>());
            }
            if run.first[1] == tile.position(1, C::TILING.slice_columns - C::TILING.vector) {
                return;
            }
            run.first[1] = run.first[1] + args.tiles.steps[1];
        }
    }
}

/// The distribution of one vector of tiling `C`.
type Vector<G, C> = Arranged<
    Config<G, <C as Extents>::E0>,
    <C as Extents>::E1,
    <C as Extents>::E4,
    <C as Extents>::E3,
    <C as Extents>::E4,
>;

/// The elements of the first run of `packed`. The others move up.
#[inline]
fn take<T: Element, I: Index, Run: Distribution, D: Distribution>(
    run: &ThreadTile<'_, I, Run>,
    packed: &mut Tile<Words, D>,
) -> Tile<T, Run> {
    let (all, length) = (*packed, Run::OwnColumns::LENGTH);
    *packed = all.map_registers(|_, j| {
        all.register(0, if j + length < D::OwnColumns::LENGTH { j + length } else { j })
    });
    ThreadTile::<I, Run>::unpacked(run.splat(()).map_registers(|_, j| all.register(0, j)))
}
