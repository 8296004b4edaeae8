//! Operations, and the plans that run them.
//!
//! tilekit's own operations are [`Operation`]s, and one of yours is planned, cached, tuned, explained
//! and captured in the same way:
//!
//! 1. [`Operation::validate`] turns its options and its operands' descriptions into a [`Problem`].
//! 2. [`Operation::search`] names the kernels that [implement](Implements) it. Each of their
//!    instances gives a [`Candidate`], which is a cost and some [`Launch`]es, or a [`Refusal`].
//! 3. A [`Plan`] loads the cheapest candidate, or the one that a [`Tuning`](crate::Tuning) names.
//!
//! ```
//! use tilekit::{CopyOp, Device, ndarray::array, plan::Plan};
//!
//! let stream = Device::auto()?.stream()?;
//! let (from, to) = (stream.upload(&array![1f32, 2.0])?, stream.empty::<f64>([2])?);
//! let plan = Plan::new(stream.device(), &CopyOp::new(), [from.desc(), to.desc()])?;
//! plan.run(&stream, [&from, &to], (), None)?;
//! stream.run(&CopyOp::new(), [&from, &to], ())?; // the same in one call, with a cached plan
//! assert_eq!(stream.download::<f64>(&to)?, array![1.0, 2.0].into_dyn());
//! # Ok::<(), tilekit::Error>(())
//! ```

mod cache;
mod chain;
pub(crate) mod choice;
#[cfg(feature = "emulator")]
mod explain;
pub(crate) mod fields;
mod key;
mod launch;
mod operation;
mod planned;
mod planner;
pub(crate) mod search;
mod suggest;
mod tolerance;
pub(crate) mod tuning;

pub use chain::Place;
#[cfg(feature = "emulator")]
pub use explain::Explanation;
pub use fields::Index;
pub use key::Key;
pub(crate) use launch::Launches;
pub use launch::{Binding, Launch, WORKSPACE};
pub use operation::{
    Candidate, Context, Descs, Implements, Operand, Operation, Problem, Refusal, Scalars,
};
pub use planned::Plan;
pub use search::Search;
pub use tolerance::Tolerance;

pub use crate::runtime::backend::Card;
