//! The embedded services, which `up` starts as processes of this program.

use std::{ffi::OsString, process::ExitCode};

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct Service {
    name: Name,
    /// The service's own arguments, such as `serve --settings FILE`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Journal,
    Retrieval,
    SandboxSnapshot,
    Audit,
    CredentialBroker,
}

impl Service {
    pub fn run(self) -> ExitCode {
        match self.name {
            Name::Journal => custody_journal::main(self.arguments),
            Name::Retrieval => custody_retrieval::main(self.arguments),
            Name::SandboxSnapshot => custody_sandbox_snapshot::main(self.arguments),
            Name::Audit => custody_audit::main(self.arguments),
            Name::CredentialBroker => custody_credential_broker::main(self.arguments),
        }
    }
}
