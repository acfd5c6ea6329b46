//! The parser's process and nothing else, for tests.

fn main() -> std::process::ExitCode {
    custody_extract::child_main()
}
