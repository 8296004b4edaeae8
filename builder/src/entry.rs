//! A catalog, as run-time values.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tilekit_kernels::arch::Arch;
use tilekit_kernels::instance::{Catalog, Kernel, Line, Template, Visitor, is_defined_here};

/// A crate that has a catalog.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Package {
    pub name: &'static str,
    pub folder: &'static str,
}

impl Package {
    /// The layers, and tilekit's own kernels.
    pub const LAYERS: Self = Self::of::<tilekit_kernels::catalog::Catalog>();

    pub const fn of<C: Catalog>() -> Self {
        Self { name: C::PACKAGE, folder: C::FOLDER }
    }

    pub fn sources(&self) -> PathBuf {
        Path::new(self.folder).join("src")
    }
}

/// Whether one of tilekit's own kernels has this name.
pub fn is_shipped(kernel: &str) -> bool {
    struct Kernels(BTreeSet<&'static str>);

    impl Visitor for Kernels {
        fn visit<K: Kernel>(&mut self, line: Line) {
            self.0.insert(line.kernel);
        }
    }

    static SHIPPED: LazyLock<Kernels> = LazyLock::new(|| {
        let mut all = Kernels(BTreeSet::new());
        tilekit_kernels::catalog::Catalog::visit(&mut all);
        all
    });
    SHIPPED.0.contains(kernel)
}

/// One instance to compile.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub kernel: &'static str,
    /// Its family, if it is of the catalog of all that tilekit ships.
    pub family: &'static str,
    /// Where the kernel's source is.
    pub home: Package,
    /// Rust that defines the kernel as the type `This`.
    pub definition: String,
    /// The file and the line of a `#[kernel]`.
    pub site: Option<&'static str>,
    pub types: &'static [&'static str],
    pub tiling: BTreeMap<&'static str, Vec<usize>>,
    pub archs: &'static [Arch],
    pub threads: usize,
    pub resident: Option<usize>,
    pub resident_archs: &'static [Arch],
    /// What the line declares in its place, for some architectures.
    pub resident_on: Vec<(Arch, usize)>,
    pub cluster: usize,
    pub shared_bytes: usize,
    pub args_type: &'static str,
    pub args_bytes: usize,
    pub args_alignment: usize,
}

impl Entry {
    /// The blocks that a multiprocessor of `arch` must hold.
    pub fn resident(&self, arch: Arch) -> Option<usize> {
        self.resident.filter(|_| self.resident_archs.contains(&arch))
    }

    /// What an error calls it.
    pub fn title(&self) -> String {
        self.site.map_or(self.name.clone(), |site| format!("{} at {site}", self.name))
    }

    pub fn all<C: Catalog>() -> Vec<Self> {
        let mut found = Collector { package: Package::of::<C>(), family: "", entries: Vec::new() };
        C::visit(&mut found);
        // A kernel's instances are compiled together, so all go where one has its epilogue.
        let foreign = found.entries.iter().filter(|entry| entry.home != Package::LAYERS);
        let foreign: BTreeSet<_> = foreign.map(|entry| entry.kernel).collect();
        for entry in found.entries.iter_mut().filter(|entry| foreign.contains(entry.kernel)) {
            entry.home = found.package;
        }
        found.entries
    }
}

struct Collector {
    package: Package,
    family: &'static str,
    entries: Vec<Entry>,
}

impl Visitor for Collector {
    fn family(&mut self, name: &'static str) {
        self.family = name;
    }

    fn visit<K: Kernel>(&mut self, line: Line) {
        let mut tiling = BTreeMap::new();
        let is_ours = is_defined_here::<K>() && is_shipped(line.kernel);
        line.tiling.each(&mut |name, value| drop(tiling.insert(name, value.numbers().into())));
        self.entries.push(Entry {
            name: line.to_string(),
            kernel: line.kernel,
            family: self.family,
            home: if is_ours { Package::LAYERS } else { self.package },
            definition: format!(
                "tilekit_kernels::instance!(this = {}); use this::Kernel as This;",
                line.source()
            ),
            site: K::SIGNATURE.map(|signature| signature.site),
            types: line.types,
            tiling,
            archs: K::ARCHS,
            threads: K::THREADS,
            resident: K::RESIDENT,
            resident_archs: K::RESIDENT_ARCHS,
            resident_on: Vec::new(),
            cluster: K::CLUSTER,
            shared_bytes: K::SHARED_BYTES,
            args_type: std::any::type_name::<K::Args>(),
            args_bytes: size_of::<K::Args>(),
            args_alignment: align_of::<K::Args>(),
        });
    }

    fn resident_on(&mut self, arch: Arch, blocks: usize) {
        self.entries.last_mut().expect("it follows a visit").resident_on.push((arch, blocks));
    }

    fn epilogue(&mut self, name: &'static str, _: Template) {
        let entry = self.entries.last_mut().expect("it follows a visit");
        entry.name = format!("{}_{}", entry.name, name.to_lowercase());
        entry.definition = entry.definition.replacen("});", &format!("}} => {name});"), 1);
        entry.home = self.package;
    }
}
