//! The command, in a tenant whose administrator has the projects `Launch` and `Other`.

use custody_tests::*;
use serde_json::Value;

pub struct Shell(pub &'static Fleet, pub Tenant);

impl Shell {
    pub async fn new() -> Result<Self> {
        let fleet = Fleet::shared().await?;
        let shell = Self(fleet, fleet.new_tenant().await?);
        shell.run("project create Launch").await.and(shell.run("project create Other").await).map(|_| shell)
    }

    /// Runs a command line in the tenant. `_` in a word stands for a space, except in an absolute path.
    pub async fn run(&self, line: &str) -> Result<Vec<Value>> {
        let words = Vec::from_iter(
            line.split(' ').map(|word| if word.starts_with('/') { word.into() } else { word.replace('_', " ") }),
        );
        self.0.run(&Vec::from_iter(words.iter().map(String::as_str).chain(["--tenant", &self.1.name]))).await
    }
}
