fn main() -> std::process::ExitCode {
    custody_journal::main(std::env::args_os().skip(1).collect())
}
