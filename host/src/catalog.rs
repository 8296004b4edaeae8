//! Catalogs, as run-time values.

use std::any::{Any, type_name};
use std::fmt;
use std::sync::OnceLock;

use tilekit_kernels::catalog;
use tilekit_kernels::instance::{Catalog, Kernel, Line, Visitor};

use crate::images::Archives;
use crate::{Arch, DType, Tiling};

/// A kernel that is built for fixed types and a fixed tiling.
pub struct Instance {
    name: String,
    pub(crate) line: Line,
    /// The path of its kernel's `Args`, with no type parameters.
    args_type: &'static str,
    pub(crate) parameters: Vec<(String, Vec<usize>)>,
    /// Whether its offsets are 64 bits wide.
    pub(crate) is_wide: bool,
    /// What it reads, and what it writes.
    ends: [Takes; 2],
    archs: &'static [Arch],
    pub(crate) archives: Archives,
    pub(crate) starts_early: bool,
    pub(crate) cluster: usize,
    pub(crate) threads: usize,
    pub(crate) shared_bytes: usize,
    pub(crate) args_bytes: usize,
    #[cfg(feature = "emulator")]
    pub(crate) body: crate::emulator::Body,
}

/// What one of the types in a catalog line stands for.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Any,
    Only(DType),
    /// Any type of that size, whose bits are only moved.
    Bytes(usize),
    /// No tensor has it, as with `tf32`.
    Nothing,
}

impl Takes {
    fn named(name: &str) -> Self {
        let bits = name.strip_prefix('b').and_then(|bits| bits.parse::<usize>().ok());
        match (DType::ALL.iter().find(|dtype| dtype.name() == name), bits) {
            (Some(&dtype), _) => Self::Only(dtype),
            (_, Some(bits)) => Self::Bytes(bits / 8),
            _ if name == "any" => Self::Any,
            _ => Self::Nothing,
        }
    }
}

/// Every instance that tilekit ships. The list, and so the names, may differ between releases.
pub fn instances() -> &'static [Instance] {
    // SAFETY: `cargo xtask build-kernels --check` proves that the images are current.
    static SHIPPED: Kernels =
        unsafe { Kernels::new::<catalog::Catalog>(include!("../compiled/archives.rs")) };
    SHIPPED.instances()
}

/// The instances of a [`catalog!`](tilekit_kernels::catalog!) of your own, with their images.
///
/// [`Device::with_kernels`](crate::Device::with_kernels) offers its tilings to plans, and
/// [`Device::load`](crate::Device::load) loads any of its instances.
///
/// ```
/// use tilekit::{Col2Im, Device, Kernels, Selector, Window};
///
/// tilekit::kernels::catalog! {
///     col2im_gather::<f32> { planes: 2, taps: [5, 5] }
/// }
/// // SAFETY: there are no images, which the emulator does not need. After tilekit-build, this is
/// // `include!(concat!(env!("OUT_DIR"), "/archives.rs"))`.
/// static MINE: Kernels = unsafe { Kernels::new::<Catalog>(&[]) };
///
/// fn main() -> tilekit::Result<()> {
///     let device = Device::open(Selector::Emulator)?.with_kernels(&MINE);
///     let stream = device.stream()?;
///     let (columns, image) = (stream.zeros::<f32>([1, 50, 16])?, stream.zeros::<f32>([1, 2, 8, 8])?);
///     let op = Col2Im::new(Window::new([5, 5])).tiling("taps=5x5".parse()?);
///     let plan = op.plan(&device, columns.desc(), image.desc())?;
///     assert_eq!(plan.instance().name(), "col2im_gather_f32_p2_t5x5");
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Kernels {
    collect: fn(&mut Collector),
    archives: Archives,
    instances: OnceLock<Vec<Instance>>,
}

impl Kernels {
    /// `archives` is the file `archives.rs` that `tilekit-build` writes, included.
    ///
    /// # Safety
    /// The archives were built from `C` and its kernels as they are now.
    pub const unsafe fn new<C: Catalog>(
        archives: &'static [(&'static str, &'static str, &'static [u8])],
    ) -> Self {
        Self { collect: C::visit, archives: Archives(archives), instances: OnceLock::new() }
    }

    /// Its instances, in the catalog's order.
    pub fn instances(&self) -> &[Instance] {
        self.instances.get_or_init(|| {
            let mut all = Collector(Vec::new(), self.archives);
            (self.collect)(&mut all);
            all.0
        })
    }
}

struct Collector(Vec<Instance>, Archives);

impl Visitor for Collector {
    fn visit<K: Kernel>(&mut self, line: Line) {
        let mut parameters: Vec<(String, Vec<usize>)> = Vec::new();
        line.tiling.each(&mut |name, value| parameters.push((name.into(), value.numbers().into())));
        self.0.push(Instance {
            name: line.to_string(),
            line,
            args_type: type_name::<K::Args>().split('<').next().unwrap_or_default(),
            is_wide: parameters.iter().any(|(name, value)| name == "index" && value == &[64]),
            ends: [0, line.types.len() - 1].map(|nth| Takes::named(line.types[nth])),
            parameters,
            archs: K::ARCHS,
            archives: self.1,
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

    /// The threads in each block of a launch.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The shared memory that a launch gives each block.
    pub fn shared_bytes(&self) -> usize {
        self.shared_bytes
    }

    /// Its kernel's own `Tiling`, if that is `T`.
    pub fn tiling_as<T: Any>(&self) -> Option<&'static T> {
        (self.line.tiling as &dyn Any).downcast_ref()
    }

    /// Whether a plan can launch it as it does `other`. A name is not enough: another crate's kernel
    /// may have the name of one of ours, or of one that comes later.
    pub(crate) fn is_launched_like(&self, other: &Self) -> bool {
        let interface =
            |one: &Self| (one.line.kernel, one.args_type, (one.line.tiling as &dyn Any).type_id());
        interface(self) == interface(other)
    }

    /// Its kernel's operation, and the rest of that name.
    pub(crate) fn family(&self) -> (&str, &str) {
        self.kernel().split_once('_').unwrap_or((self.kernel(), ""))
    }

    /// Whether it reads `from` and writes `to`.
    pub(crate) fn serves(&self, from: DType, to: DType) -> bool {
        match self.ends {
            [Takes::Any, _] => true,
            [Takes::Bytes(bytes), _] => from == to && from.bytes() == bytes,
            ends => ends == [from, to].map(Takes::Only),
        }
    }

    /// Whether its first type is exactly `dtype`.
    pub(crate) fn reads(&self, dtype: DType) -> bool {
        self.ends[0] == Takes::Only(dtype)
    }

    /// The size of its smallest type, if its types say.
    #[cfg(feature = "emulator")]
    pub(crate) fn smallest_bytes(&self) -> Option<usize> {
        let bytes = |name: &&str| match Takes::named(name) {
            Takes::Only(dtype) => Some(dtype.bytes()),
            Takes::Bytes(bytes) => Some(bytes),
            Takes::Any | Takes::Nothing => None,
        };
        self.types().iter().filter_map(bytes).min()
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
