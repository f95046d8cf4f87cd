//! The `podgraft` binary.

fn main() -> std::process::ExitCode {
    podgraft::main()
}
