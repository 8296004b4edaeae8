//! The kernel crate's catalog, as run-time values.

use std::any::Any;
use std::fmt;
use std::sync::LazyLock;

use tilekit_kernels::catalog;
use tilekit_kernels::instance::{Catalog, Kernel, Line, Visitor};

use crate::{Arch, DType, Tiling};

/// A kernel that is built for fixed types and a fixed tiling.
pub struct Instance {
    name: String,
    pub(crate) line: Line,
    pub(crate) parameters: Vec<(String, Vec<usize>)>,
    archs: &'static [Arch],
    pub(crate) starts_early: bool,
    pub(crate) cluster: usize,
    pub(crate) threads: usize,
    pub(crate) shared_bytes: usize,
    pub(crate) args_bytes: usize,
    #[cfg(feature = "emulator")]
    pub(crate) body: crate::emulator::Body,
}

/// Every built instance. The list, and so the names, may differ between releases.
pub fn instances() -> &'static [Instance] {
    static ALL: LazyLock<Vec<Instance>> = LazyLock::new(|| {
        let mut all = Collector(Vec::new());
        catalog::Catalog::visit(&mut all);
        all.0
    });
    &ALL
}

struct Collector(Vec<Instance>);

impl Visitor for Collector {
    fn visit<K: Kernel>(&mut self, line: Line) {
        let mut parameters = Vec::new();
        line.tiling.each(&mut |name, value| parameters.push((name.into(), value.numbers().into())));
        self.0.push(Instance {
            name: line.to_string(),
            line,
            parameters,
            archs: K::ARCHS,
            starts_early: K::STARTS_EARLY,
            cluster: K::CLUSTER,
            threads: K::THREADS,
            shared_bytes: K::SHARED_BYTES,
            args_bytes: size_of::<K::Args>(),
            #[cfg(feature = "emulator")]
            body: crate::emulator::body::<K>,
        });
    }
}

impl Instance {
    /// Its name, which a [`Tiling`] can ask for.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its kernel, such as `col2im_gather`. The part before the underscore is the operation.
    pub fn kernel(&self) -> &str {
        self.line.kernel
    }

    /// Its element types: names of [`DType`]s, or `b32` and the like for any type of that width,
    /// or `any`.
    pub fn types(&self) -> &[&str] {
        self.line.types
    }

    /// Whether it has an image for `arch`. Those that use a matrix unit do not have them all.
    pub fn is_built_for(&self, arch: Arch) -> bool {
        self.archs.contains(&arch)
    }

    /// All of its parameters.
    pub fn tiling(&self) -> Tiling {
        self.parameters.iter().fold(Tiling::new(), |tiling, (name, value)| tiling.with(name, value))
    }

    /// Its tiling, if that is a `T`.
    pub(crate) fn tiling_as<T: Any>(&self) -> Option<&'static T> {
        (self.line.tiling as &dyn Any).downcast_ref()
    }

    /// Whether its offsets are 64 bits wide.
    pub(crate) fn is_wide(&self) -> bool {
        self.parameters.iter().any(|(name, value)| name == "index" && value == &[64])
    }

    /// Whether it reads `from` and writes `to`.
    pub(crate) fn serves(&self, from: DType, to: DType) -> bool {
        let (first, last) = (self.line.types[0], self.line.types[self.line.types.len() - 1]);
        let bits = first.strip_prefix('b').and_then(|bits| bits.parse().ok());
        first == "any"
            || (first == from.name() && last == to.name())
            || (from == to && bits == Some(from.bytes() * 8))
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
