fn main() -> std::process::ExitCode {
    custody_cli::main()
}
