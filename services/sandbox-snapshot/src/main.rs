fn main() -> std::process::ExitCode {
    custody_sandbox_snapshot::main(std::env::args_os().skip(1).collect())
}
