//! The loaders, against a double of the drivers' libraries. It stands in for the cards that the
//! project lacks: all of AMD's, and NVIDIA's with old drivers or no memory pool.
#![cfg(target_os = "linux")]

#[path = "../suite/support/calls.rs"]
mod calls;
#[path = "../suite/support/command.rs"]
#[expect(dead_code, reason = "the suite uses the rest")]
mod command;
mod cuda;
#[cfg(clippy)]
mod double;
mod harness;
mod hip;
mod memory;
