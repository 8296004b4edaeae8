//! The `tilekit` command as a library, so that tests and fuzzers can call its parsers.

#[path = "../../host/src/bin/tilekit/main.rs"]
mod command;
pub mod fuzz;

use command::case;
pub use command::main;
