fn main() -> std::process::ExitCode {
    custody_retrieval::main(std::env::args_os().skip(1).collect())
}
