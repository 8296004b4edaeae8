//! What an operation is, and what a kernel that implements one gives.

use std::any::Any;
use std::hash::Hash;

use tilekit_kernels::instance::Template;

use super::search::COSTS_MORE;
use super::{Card, Index, Key, Launch, Search, Tolerance};
use crate::base::{Result, TensorDesc};
use crate::runtime::{Instance, Kernels, Tiling};

/// An operation's options. Equal options on equal operands share a cached plan.
pub trait Operation: Clone + Eq + Hash + Send + Sync + 'static {
    /// Its name in messages.
    const NAME: &'static str;
    /// What its kernels need to know of valid options and operands.
    type Problem: Problem;
    /// What may change from one run of a plan to the next, or `()`.
    type Scalars: Scalars;

    /// Its tensors, in the order in which they are given.
    fn operands(&self) -> &'static [Operand];

    /// Checks the options against the operands.
    fn validate(&self, operands: Descs<'_>) -> Result<Self::Problem>;

    /// Names each kernel that may serve `problem`.
    fn search(problem: &Self::Problem, search: &mut Search<'_, Self>);

    /// Its name and its options in a tuning file, which must stay the same from release to release.
    fn key(&self) -> Key;

    /// The instances that a plan may choose from. By default that is all of them.
    fn allowed(&self) -> &Tiling {
        static ANY: Tiling = Tiling::new();
        &ANY
    }
}

/// A type that can be an operation's [`Scalars`](Operation::Scalars). The tuner runs with its default.
pub trait Scalars: Copy + Default + Send + Sync + 'static {}
impl<S: Copy + Default + Send + Sync + 'static> Scalars for S {}

/// One tensor of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operand {
    /// Its name in messages and explanations.
    pub name: &'static str,
    /// Whether it is written. An output shares no element with another operand, unless it is
    /// exactly an overwritable one.
    pub is_output: bool,
    /// Whether a plan may be made without it.
    pub is_optional: bool,
    /// Whether an output may be this very tensor.
    pub is_overwritable: bool,
    /// What [`Error::Overlap`](crate::Error::Overlap) calls it.
    pub(crate) phrase: &'static str,
    /// Whether it has the sizes of groups that share the first operand's rows. The tuner makes them even.
    pub(crate) divides_rows: bool,
}

impl Operand {
    /// One that is only read.
    pub const fn input(name: &'static str) -> Self {
        Self {
            name,
            is_output: false,
            is_optional: false,
            is_overwritable: false,
            phrase: name,
            divides_rows: false,
        }
    }

    /// One that is written, and may be read.
    pub const fn output(name: &'static str) -> Self {
        Self { is_output: true, ..Self::input(name) }
    }

    /// The same, if it is given.
    #[must_use]
    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// The same, for an input of which each element is read before that of an output is written. An
    /// output may then be exactly this tensor.
    #[must_use]
    pub const fn overwritable(self) -> Self {
        Self { is_overwritable: true, ..self }
    }

    pub(crate) const fn dividing_rows(self) -> Self {
        Self { divides_rows: true, ..self }
    }

    pub(crate) const fn called(self, phrase: &'static str) -> Self {
        Self { phrase, ..self }
    }
}

/// The descriptions of an operation's operands. None that is required is missing.
#[derive(Clone, Copy, Debug)]
pub struct Descs<'a>(pub(crate) &'a [Option<&'a TensorDesc>]);

impl<'a> Descs<'a> {
    /// The first `N`.
    ///
    /// # Panics
    /// If one of them is optional, and left out.
    pub fn first<const N: usize>(self) -> [&'a TensorDesc; N] {
        std::array::from_fn(|nth| self.get(nth).expect("the operand is required"))
    }

    /// The one of that number, if it is given.
    pub fn get(self, operand: usize) -> Option<&'a TensorDesc> {
        *self.0.get(operand)?
    }
}

/// A validated operation.
pub trait Problem {
    /// Whether the element types of `instance` are those of the problem.
    fn takes(&self, instance: &Instance) -> bool;

    /// Whether 32-bit offsets are enough. If not, only instances with `index: 64` apply.
    fn fits_32_bits(&self) -> bool;

    /// The epilogue that the line of an instance must name.
    #[doc(hidden)]
    fn epilogue(&self) -> Template {
        Template::NONE
    }

    /// How far a result of `instance` may be from the exact one.
    fn tolerance(&self, _instance: &Instance, _card: &Card) -> Tolerance {
        Tolerance::EXACT
    }
}

/// A kernel that can run an operation. `Self` is the type that its instances name as their
/// [`TEMPLATE`](tilekit_kernels::instance::Kernel::TEMPLATE).
///
/// # Safety
/// For any problem that `O` validates, the arguments of each launch have the layout of the kernel's
/// `Args`, and keep the promises of its [`Kernel`](tilekit_kernels::instance::Kernel). Each view in
/// them lies within an operand or the workspace, and only outputs and the workspace are written.
pub unsafe trait Implements<O: Operation>: 'static {
    /// The kernel's own `Tiling`.
    type Tiling: Any;

    /// How the instance with that `tiling`, whose index type is `I`, would run `problem`. It is not
    /// asked about a problem whose outputs are all empty.
    fn launches<I: Index>(
        tiling: &'static Self::Tiling,
        problem: &O::Problem,
        context: &Context,
    ) -> Result<Candidate<O::Scalars>, Refusal>;
}

/// Why an instance does not apply, as in "the rows are shorter than its vectors".
pub type Refusal = &'static str;

/// How an instance would run a problem.
#[derive(Clone, Debug)]
pub struct Candidate<S = ()> {
    pub(crate) cost: f64,
    pub(crate) launches: Vec<Launch<S>>,
}

impl<S> Candidate<S> {
    /// `cost` estimates the time of `launches`, in any unit that an operation's kernels share.
    pub fn new(cost: f64, launches: impl IntoIterator<Item = Launch<S>>) -> Self {
        Self { cost, launches: launches.into_iter().collect() }
    }
}

/// The instance that is being asked for a [`Candidate`], and where it would run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Context {
    /// The instance.
    pub instance: &'static Instance,
    /// The catalog that it is in.
    pub(crate) catalog: &'static Kernels,
    /// The card.
    pub card: Card,
    /// A candidate that costs more than this is not wanted.
    pub(crate) limit: f64,
    /// Whether a cost with no launches will do. The winner is then asked again.
    pub(crate) is_estimate: bool,
}

impl Context {
    /// Refuses if a candidate that costs at least `cost` cannot win, which spares building it.
    pub fn within(&self, cost: f64) -> Result<(), Refusal> {
        if cost > self.limit { Err(COSTS_MORE) } else { Ok(()) }
    }
}
