//! The `tilekit` command.

fn main() -> std::process::ExitCode {
    tilekit_tests::main()
}
