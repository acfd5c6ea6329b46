fn main() -> std::process::ExitCode {
    custody_credential_broker::main(std::env::args_os().skip(1).collect())
}
