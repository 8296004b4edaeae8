//! Every operation's part of the command.

use clap::Subcommand;
use tilekit::Instance;

use super::case::{Data, Draw, Given, Job};
use super::case_file::{self, Line};
use super::failure::Outcome;
use super::options::Options;

/// The subcommands of one operation.
pub trait Commands: Subcommand {
    /// Its cases for `tilekit check`: every kernel, on problems that are small and awkward.
    const CHECKS: &str;
    /// Those of the common options that not every operation has a use for.
    const OPTIONS: &[&str];
    /// The values of its `--algorithm`.
    const ALGORITHMS: &[&str] = &[];

    /// The most files that `--input` may name.
    fn most_inputs(&self) -> usize;

    fn job(&self, given: Given<'_>) -> Outcome<Job>;

    /// Writes a random case, leaning toward what the instance of `draw` is built for.
    fn draw(draw: &mut Draw<'_>);
}

/// What is known of an operation without a case of it.
pub struct Entry {
    /// The names of its kernels start with this.
    pub name: &'static str,
    pub options: &'static [&'static str],
    pub algorithms: &'static [&'static str],
    pub has_subcommand: fn(&str) -> bool,
    pub draw: fn(&mut Draw<'_>),
    pub checks: &'static str,
}

impl Entry {
    const fn of<C: Commands>(name: &'static str) -> Self {
        Self {
            name,
            options: C::OPTIONS,
            algorithms: C::ALGORITHMS,
            has_subcommand: C::has_subcommand,
            draw: C::draw,
            checks: C::CHECKS,
        }
    }

    pub fn owns(&self, instance: &Instance) -> bool {
        instance.kernel().starts_with(self.name)
    }
}

macro_rules! operations {
    ($($name:ident),*) => {
        $(pub mod $name {
            pub mod command;
        })*

        pub const OPERATIONS: &[Entry] = &[$(Entry::of::<$name::command::Command>(stringify!($name))),*];

        #[derive(Clone, Subcommand)]
        #[allow(non_camel_case_types, reason = "they are named for their folders")]
        pub enum Case {$(
            #[command(flatten)]
            $name($name::command::Command),
        )*}

        impl Case {
            pub fn job(&self, options: &Options) -> Outcome<Job> {
                match self {$(
                    Self::$name(case) => job(case, options),
                )*}
            }
        }
    };
}
include!("../../ops/list.rs");

fn job<C: Commands>(case: &C, options: &Options) -> Outcome<Job> {
    options.check_for(C::OPTIONS, C::ALGORITHMS, case.most_inputs())?;
    let files = options.input.iter().map(|name| super::files::read(name));
    let files: Vec<Data> = files.collect::<Outcome<_>>()?;
    case.job(Given::new(files, options))
}

/// The cases of `tilekit check`.
pub fn checks() -> Outcome<Vec<Line>> {
    let each = OPERATIONS.iter().map(|entry| case_file::parse(entry.name, entry.checks));
    Ok(each.collect::<Outcome<Vec<_>>>()?.concat())
}
