//! Kernels, compiled for the CPU.

use tilekit_kernels::instance::{Catalog, Kernel, Line, Visitor};

use super::thread::Thread;

/// A kernel with its type erased. The pointer is to its arguments.
pub type Body = unsafe fn(Thread<'_>, *const u8);

/// # Safety
/// `args` points to a `K::Args`.
unsafe fn body<K: Kernel>(thread: Thread<'_>, args: *const u8) {
    // SAFETY: by the caller.
    K::run(thread, unsafe { &*args.cast() });
}

/// Those of a catalog's instances, in its order.
pub fn of<C: Catalog>() -> Vec<Body> {
    struct Collector(Vec<Body>);

    impl Visitor for Collector {
        fn visit<K: Kernel>(&mut self, _: Line) {
            self.0.push(body::<K>);
        }
    }

    let mut all = Collector(Vec::new());
    C::visit(&mut all);
    all.0
}

/// Declares [`of`] for each family that tilekit ships. These are not generic, so the kernels are compiled once, here,
/// and not again for the host crate's tests, for each set of its features and after each edit to it.
macro_rules! families {
    ($($family:ident),*) => {$(
        pub fn $family() -> Vec<Body> {
            of::<tilekit_kernels::grid::$family::Catalog>()
        }
    )*};
}

families!(movement, gemm, conv, rows, elementwise, indexing, attention, quantised);
