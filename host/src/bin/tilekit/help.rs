//! Which of the common options each command's help lists.

use clap::{Arg, Command};

use super::registry::{Entry, OPERATIONS};

/// The common options that `command` does something with, when `parent` is the one before it.
fn options_of(parent: &str, command: &str) -> Vec<&'static str> {
    const DEVICE: &[&str] = &["device", "arch"];
    const PLAN: &[&str] = &["dtype", "tiling", "tuning", "views"];
    const RUN: &[&str] = &["check", "repeat", "seed"];
    let special = |entry: &Entry| entry.options;
    let own = OPERATIONS.iter().find(|entry| (entry.has_subcommand)(command));
    let any = &Vec::from_iter(OPERATIONS.iter().flat_map(special).copied());
    let run = if parent == "explain" { vec![] } else { [RUN, &["output"]].concat() };
    let case = &[DEVICE, PLAN, &["input"], &run].concat();
    let groups: &[&[&str]] = match command {
        "devices" => &[],
        "tilings" => &[&["arch", "dtype"]],
        "explain" | "tilekit" => &[DEVICE],
        "soak" => &[DEVICE, &["tiling", "seed"]],
        "check" => &[DEVICE, RUN, &["tuning", "views"]],
        // These serve each line that does not have its own.
        "run" | "tune" => &[DEVICE, PLAN, RUN, any],
        _ => &[case, own.map_or(&[], special)],
    };
    [groups.concat(), vec!["json"]].concat()
}

fn listed_among(own: &[&str], arg: Arg) -> Arg {
    let is_hidden = !own.contains(&arg.get_id().as_str());
    arg.hide(is_hidden)
}

/// `root`, whose commands still accept every common option, in any place, but list only their own.
pub fn with_own_options(root: Command) -> Command {
    let common: Vec<_> = root.get_arguments().cloned().collect();
    let own = options_of("", root.get_name());
    within(root.mut_args(|arg| listed_among(&own, arg)), &common)
}

/// clap hands a global option down only to the commands that lack one of that name.
fn within(parent: Command, common: &[Arg]) -> Command {
    let name = parent.get_name().to_owned();
    parent.mut_subcommands(|command| {
        let own = options_of(&name, command.get_name());
        within(command.args(common.iter().map(|arg| listed_among(&own, arg.clone()))), common)
    })
}
