//! A Valkey with other settings than the fleet would give it.

use std::{fs, process::Stdio};

use anyhow::Result;
use custody_local_fleet::Tools;
use tokio::process::{Child, Command};

use crate::{Fleet, Process};

impl Fleet {
    /// Stops the fleet's Valkey, and runs one on its port until the result is dropped.
    pub async fn replace_valkey(&self, edit: impl FnOnce(String) -> String) -> Result<Child> {
        self.stop(Process::Valkey).await?;
        let settings = self.dir().join("settings/valkey.conf");
        fs::write(&settings, edit(fs::read_to_string(&settings)?))?;
        let mut server = Command::new(Tools::install().await?.bin().join("valkey-server"));
        server.arg("-").stdin(fs::File::open(settings)?).stdout(Stdio::null());
        Ok(server.current_dir(self.dir().join("tls")).kill_on_drop(true).spawn()?)
    }
}
