//! Catalogs, as run-time values.

use std::any::Any;
use std::fmt;
use std::sync::OnceLock;

#[cfg(feature = "emulator")]
use tilekit_emulator::bodies::{self, Body};
use tilekit_kernels::instance::{
    Catalog, Kernel, Line, Math, Signature, Template, Visitor, is_defined_here,
};

use super::images::Archives;
use crate::base::{Arch, DType};
use crate::runtime::Tiling;

/// A kernel that is built for fixed types and a fixed tiling.
#[derive(Clone)]
pub struct Instance {
    name: String,
    pub(crate) line: Line,
    /// Its place in its catalog.
    pub(crate) rank: usize,
    pub(crate) template: Template,
    /// The epilogue that its line names.
    pub(crate) epilogue: Template,
    /// If it is a `#[kernel]`.
    pub(crate) signature: Option<Signature>,
    pub(crate) math: Math,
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
    pub(crate) body: Body,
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

/// The instances of a [`catalog!`](tilekit_kernels::catalog!) of your own, with their images.
///
/// [`Device::with_kernels`](crate::Device::with_kernels) offers its tilings to plans, an
/// [`Operation`](crate::plan::Operation) of your own searches it, and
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
    #[cfg(feature = "emulator")]
    bodies: fn() -> Vec<Body>,
    instances: OnceLock<Vec<Instance>>,
    /// The places of each kernel's instances.
    by_template: OnceLock<Vec<(Template, Vec<usize>)>>,
}

impl Kernels {
    /// `archives` is the file `archives.rs` that `tilekit-build` writes, included.
    ///
    /// # Safety
    /// The archives were built from `C` and its kernels as they are now. A kernel that names the
    /// `TEMPLATE` of another keeps that one's contract.
    pub const unsafe fn new<C: Catalog>(
        archives: &'static [(&'static str, &'static str, &'static [u8])],
    ) -> Self {
        // SAFETY: by the caller.
        unsafe {
            Self::with_bodies::<C>(
                archives,
                #[cfg(feature = "emulator")]
                bodies::of::<C>,
            )
        }
    }

    /// # Safety
    /// As for [`Self::new`], and the `bodies` are those of `C`.
    pub(crate) const unsafe fn with_bodies<C: Catalog>(
        archives: &'static [(&'static str, &'static str, &'static [u8])],
        #[cfg(feature = "emulator")] bodies: fn() -> Vec<Body>,
    ) -> Self {
        Self {
            collect: C::visit,
            archives: Archives(archives),
            #[cfg(feature = "emulator")]
            bodies,
            instances: OnceLock::new(),
            by_template: OnceLock::new(),
        }
    }

    /// Its instances, in the catalog's order.
    pub fn instances(&self) -> &[Instance] {
        self.instances.get_or_init(|| {
            let mut all = Collector {
                instances: Vec::new(),
                archives: self.archives,
                #[cfg(feature = "emulator")]
                bodies: (self.bodies)(),
            };
            (self.collect)(&mut all);
            all.instances
        })
    }

    /// Those of one kernel.
    pub(crate) fn of(&self, template: Template) -> impl Iterator<Item = &Instance> {
        let all = self.instances();
        let by_template = self.by_template.get_or_init(|| {
            let mut groups = Vec::<(_, Vec<_>)>::new();
            for instance in all {
                match groups.iter_mut().find(|group| group.0 == instance.template) {
                    Some(group) => group.1.push(instance.rank),
                    None => groups.push((instance.template, vec![instance.rank])),
                }
            }
            groups
        });
        let own = by_template.iter().find(|group| group.0 == template);
        own.map_or(&[][..], |group| &group.1).iter().map(|&rank| &all[rank])
    }
}

struct Collector {
    instances: Vec<Instance>,
    archives: Archives,
    #[cfg(feature = "emulator")]
    bodies: Vec<Body>,
}

impl Visitor for Collector {
    fn visit<K: Kernel>(&mut self, line: Line) {
        let mut parameters: Vec<(String, Vec<usize>)> = Vec::new();
        line.tiling.each(&mut |name, value| parameters.push((name.into(), value.numbers().into())));
        let rank = self.instances.len();
        self.instances.push(Instance {
            name: line.to_string(),
            line,
            rank,
            template: K::TEMPLATE,
            epilogue: Template::NONE,
            signature: K::SIGNATURE.filter(|_| is_defined_here::<K>()),
            math: K::MATH,
            is_wide: parameters.iter().any(|(name, value)| name == "index" && value == &[64]),
            ends: [line.types.first(), line.types.last()]
                .map(|name| Takes::named(name.unwrap_or(&""))),
            parameters,
            archs: K::ARCHS,
            archives: self.archives,
            starts_early: K::STARTS_EARLY,
            cluster: K::CLUSTER,
            threads: K::THREADS,
            shared_bytes: K::SHARED_BYTES,
            args_bytes: size_of::<K::Args>(),
            #[cfg(feature = "emulator")]
            body: self.bodies[rank],
        });
    }

    fn epilogue(&mut self, name: &'static str, epilogue: Template) {
        let instance = self.instances.last_mut().expect("it follows a visit");
        (instance.name, instance.epilogue) =
            (format!("{instance}_{}", name.to_lowercase()), epilogue);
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

    /// Whether it has an image for `arch`. Those that use matrix cores do not have them all.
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

    /// Whether its first type stands for `from`, and its last for `to`.
    pub fn serves(&self, from: DType, to: DType) -> bool {
        match self.ends {
            [Takes::Any, _] => true,
            [Takes::Bytes(bytes), _] => from == to && from.bytes() == bytes,
            ends => ends == [from, to].map(Takes::Only),
        }
    }

    /// Whether its first type is exactly `dtype`.
    pub fn reads(&self, dtype: DType) -> bool {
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
        // A `#[kernel]` may have tensors and shared tiles of any type.
        self.types().iter().filter_map(bytes).min().filter(|_| self.signature.is_none())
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
