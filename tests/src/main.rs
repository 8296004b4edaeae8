//! The `tilekit` command.

fn main() -> std::process::ExitCode {
    tilekit::cli::main()
}
