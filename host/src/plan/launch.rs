//! Launches that lack only their tensors' addresses and their scalars.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use tilekit_kernels::grid::Grid;
use tilekit_kernels::grid::index_list::Report;

use super::fields::Fields;
use super::{Context, Scalars};
use crate::base::Result;
use crate::runtime::backend::{Dispatch, Loaded, PerOperand, Region};
use crate::runtime::{Device, Instance, Stream, Tensor};

/// The number that stands for the workspace among an operation's operands.
pub const WORKSPACE: usize = usize::MAX;

/// What may differ from one run of a plan to the next.
#[derive(Debug)]
pub struct Binding<'a, S = ()> {
    pub(crate) addresses: &'a [u64],
    pub(crate) workspace: u64,
    pub(crate) scalars: S,
    /// Where a launch that is [`reporting`](Launch::reporting) sends a bad index.
    pub(crate) report: Report,
}

impl<S> Binding<'_, S> {
    /// The address of the first element of the operand of that number, or of the [`WORKSPACE`]. It is
    /// 0 for an operand that is left out.
    pub fn address(&self, operand: usize) -> u64 {
        if operand == WORKSPACE { self.workspace } else { self.addresses[operand] }
    }

    /// The scalars of this run.
    pub fn scalars(&self) -> &S {
        &self.scalars
    }
}

/// Does something with a kernel's argument block.
pub(crate) type Use<'a> = &'a mut dyn FnMut(*mut u8) -> Result<()>;
/// Binds the argument block, and gives it to its user.
type Arguments<S> = dyn Fn(&Binding<'_, S>, Use<'_>) -> Result<()> + Send + Sync;
/// Lists the bytes of an argument block that are not padding.
type ListFields = fn(usize, &mut Vec<Range<usize>>);

/// One launch of a kernel, for an operation whose scalars are `S`.
#[derive(Clone)]
pub struct Launch<S = ()> {
    pub(crate) dispatch: Dispatch,
    pub(crate) arguments: Arc<Arguments<S>>,
    #[cfg_attr(not(feature = "emulator"), allow(dead_code, reason = "explanations show them"))]
    pub(crate) fields: Option<ListFields>,
    pub(crate) workspace_bytes: usize,
    /// The name under which it reports bad indices, if it reads any.
    reports_as: Option<&'static str>,
}

impl Context {
    /// A launch of the instance. `args` are its kernel's, with every view at address 0, and on each
    /// run `bind` gives a copy of them their tensors and scalars.
    ///
    /// # Panics
    /// If `args` are not of the size of the instance's.
    pub fn launch<A: Copy + Send + Sync + 'static, S>(
        &self,
        grid: Grid,
        args: A,
        bind: impl Fn(&mut A, &Binding<'_, S>) + Send + Sync + 'static,
    ) -> Launch<S> {
        let instance = self.instance;
        assert_eq!(size_of::<A>(), instance.args_bytes, "the arguments of {instance}");
        let arguments = move |binding: &Binding<'_, S>, user: Use<'_>| {
            let mut args = args;
            bind(&mut args, binding);
            user((&raw mut args).cast())
        };
        let dispatch = Dispatch { instance, grid, maps: Vec::new(), is_narrow: false };
        Launch {
            dispatch,
            arguments: Arc::new(arguments),
            fields: None,
            workspace_bytes: 0,
            reports_as: None,
        }
    }

    /// The same, for arguments whose bytes an explanation can show.
    pub(crate) fn launch_listed<A: Fields, S>(
        &self,
        grid: Grid,
        args: A,
        bind: impl Fn(&mut A, &Binding<'_, S>) + Send + Sync + 'static,
    ) -> Launch<S> {
        Launch { fields: Some(A::list), ..self.launch(grid, args, bind) }
    }
}

impl<S: Scalars> Launch<S> {
    /// Says that it uses the first `bytes` of the workspace.
    #[must_use]
    pub fn workspace(self, bytes: usize) -> Self {
        Self { workspace_bytes: self.workspace_bytes.max(bytes), ..self }
    }

    pub(crate) fn instance(&self) -> &'static Instance {
        self.dispatch.instance
    }

    /// The same launch for another operation, from whose binding `rebind` makes one of this one's.
    pub(crate) fn rebound<T>(
        self,
        rebind: impl Fn(&Binding<'_, T>) -> (PerOperand<u64>, u64, S) + Send + Sync + 'static,
    ) -> Launch<T> {
        let Self { dispatch, arguments, fields, workspace_bytes, reports_as } = self;
        let arguments = move |outer: &Binding<'_, T>, user: Use<'_>| {
            let (addresses, workspace, scalars) = rebind(outer);
            arguments(
                &Binding { addresses: &addresses, workspace, scalars, report: outer.report },
                user,
            )
        };
        Launch { dispatch, arguments: Arc::new(arguments), fields, workspace_bytes, reports_as }
    }

    /// The same launch, which a run leaves out unless its scalars pass `test`.
    pub(crate) fn only_if(self, test: fn(&S) -> bool) -> Self {
        self.when(move |binding| test(&binding.scalars))
    }

    /// The same launch, which a run leaves out if the two `operands` start at one address.
    pub(crate) fn unless_same(self, operands: [usize; 2]) -> Self {
        self.when(move |binding| binding.address(operands[0]) != binding.address(operands[1]))
    }

    fn when(self, test: impl Fn(&Binding<'_, S>) -> bool + Send + Sync + 'static) -> Self {
        let always = self.arguments;
        let arguments = move |binding: &Binding<'_, S>, user: Use<'_>| {
            if test(binding) { always(binding, user) } else { Ok(()) }
        };
        Self { arguments: Arc::new(arguments), ..self }
    }

    /// Says whether it accesses elements that are smaller than its instance's, such as those of a mask.
    pub(crate) fn narrow(mut self, is_narrow: bool) -> Self {
        self.dispatch.is_narrow = is_narrow;
        self
    }

    /// Says that it reports bad indices, as the named operation.
    pub(crate) fn reporting(self, operation: &'static str) -> Self {
        Self { reports_as: Some(operation), ..self }
    }

    /// With its scalars fixed, for the tuner and for explanations. Their indices are made up, so it reports none.
    pub(crate) fn with_scalars(self, scalars: S) -> Launch {
        let silent = Self { reports_as: None, ..self };
        silent.rebound(move |outer| (outer.addresses.into(), outer.workspace, scalars))
    }
}

impl<S> fmt::Debug for Launch<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a launch of {}", self.dispatch.instance)
    }
}

/// What all of `launches` can share.
pub(crate) fn workspace_bytes<S>(launches: &[Launch<S>]) -> usize {
    launches.iter().map(|launch| launch.workspace_bytes).max().unwrap_or(0)
}

/// Launches whose functions are loaded.
#[derive(Clone)]
pub(crate) struct Launches<S>(Arc<[(Launch<S>, Loaded)]>);

impl<S: Scalars> Launches<S> {
    pub fn load(device: &Device, launches: Vec<Launch<S>>) -> Result<Self> {
        if launches.iter().any(|launch| launch.reports_as.is_some()) {
            device.board()?;
        }
        let load =
            |launch: Launch<S>| device.load_instance(launch.instance()).map(|at| (launch, at));
        launches.into_iter().map(load).collect::<Result<_>>().map(Self)
    }

    /// Queues them. Each operand comes with whether it is written.
    ///
    /// # Safety
    /// The operands are as the launches were planned, and the workspace is large enough.
    pub unsafe fn enqueue(
        &self,
        stream: &Stream,
        operands: &[Option<(&Tensor, bool)>],
        workspace: Option<&Tensor>,
        scalars: S,
    ) -> Result<()> {
        let addresses: PerOperand<_> =
            operands.iter().map(|one| one.map_or(0, |(tensor, _)| tensor.address())).collect();
        let tensors: PerOperand<_> =
            operands.iter().flatten().copied().chain(workspace.zip(Some(true))).collect();
        let (launches, workspace) = (self.0.clone(), workspace.map_or(0, Tensor::address));
        let operation = launches.iter().find_map(|(launch, _)| launch.reports_as);
        let watch = operation.map(|_| stream.watch()).transpose()?;
        let report = watch
            .as_ref()
            .zip(operation)
            .map(|(watch, name)| watch.report(name))
            .unwrap_or_default();
        let kept = watch.clone();
        stream.enqueue(&tensors, move |backend, stream, regions| {
            let binding = Binding { addresses: &addresses, workspace, scalars, report };
            let with_slot = kept.as_ref().map(|watch| {
                let slot = Region { span: watch.span(), writable: true };
                PerOperand::from_iter(regions.iter().cloned().chain([slot]))
            });
            let regions = with_slot.as_deref().unwrap_or(regions);
            launches.iter().try_for_each(|(launch, loaded)| {
                // SAFETY: by the caller, and by the contract of `Implements`.
                (launch.arguments)(&binding, &mut |args| unsafe {
                    backend.launch(stream, (&launch.dispatch, *loaded), args, regions)
                })
            })
        })?;
        // A wait that finds the watch is then one for these launches too.
        watch.iter().for_each(|watch| stream.watches.add(watch));
        Ok(())
    }
}
