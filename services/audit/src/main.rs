fn main() -> std::process::ExitCode {
    custody_audit::main(std::env::args_os().skip(1).collect())
}
