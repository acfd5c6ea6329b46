//! One round of each tool: a first save into an empty store, a second, and a restore that is checked.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Result, ensure};
use custody_tests::{Fleet, SNAPSHOTS, Sandbox, program, tree};
use futures::TryStreamExt;
use tempfile::{NamedTempFile, TempDir};
use tokio::{process::Command, sync::OnceCell};

#[derive(Clone, Copy)]
pub struct Run {
    pub seconds: f64,
    pub peak_bytes: u64,
}

pub struct Round {
    pub steps: [Run; 3],
    pub stored_bytes: u64,
}

/// Installs restic and GNU time, and returns their folder.
async fn tools() -> Result<&'static PathBuf> {
    static BIN: OnceCell<PathBuf> = OnceCell::const_new();
    BIN.get_or_try_init(async || {
        let prefix = tree::shell(Path::new(".."), "scripts/conda-install.sh restic restic=0.18 time=1.9").await?;
        Ok(Path::new(str::from_utf8(&prefix)?.trim_end()).join("bin"))
    })
    .await
}

async fn measure(program: &Path, arguments: &[&str], folder: &Path) -> Result<Run> {
    let report = NamedTempFile::new()?;
    let mut time = Command::new(tools().await?.join("time"));
    time.args(["--format=%M", "--output"]).arg(report.path()).arg(program).args(arguments).current_dir(folder);
    // So that no run pays for the writes of the one before it.
    nix::unistd::sync();
    let started = Instant::now();
    let output = time.output().await?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(Run { seconds, peak_bytes: fs::read_to_string(report.path())?.trim().parse::<u64>()? * 1024 })
}

pub struct Custody<'a>(pub &'a Fleet);

impl Custody<'_> {
    pub async fn round(&self, folder: &Path) -> Result<Round> {
        let sandbox = Sandbox::new(self.0).await?;
        let dir = self.0.dir().display().to_string();
        let run = async |verb, folder| {
            let who = ["--dir", &dir, "--tenant", &sandbox.tenant.name, "--as", "owner", "--chat", &sandbox.chat];
            measure(&program(), &[&["snapshot", verb, "."], &who[..]].concat(), folder).await
        };
        let steps = [run("save", folder).await?, run("save", folder).await?, run("restore", sandbox.folder()).await?];
        tree::check_same(&tree::describe(folder)?, sandbox.folder())?;

        let objects = sandbox.store.list(Some(&format!("snapshots/{}", sandbox.tenant.id).into()));
        let packs: u64 = objects.try_fold(0, async |sum, object| Ok(sum + object.size)).await?;
        // restic's repository holds its index, so the rows of ours count too.
        let rows = "SELECT sum(pg_column_size(c)) FROM sandbox_snapshot.chunks c WHERE tenant_id";
        let rows: u64 = self.0.select(&format!("{rows} = '{}'", sandbox.tenant.id)).await?.concat().parse()?;
        Ok(Round { steps, stored_bytes: packs + rows })
    }

    pub fn service_peak_bytes(&self) -> Result<u64> {
        crate::report::peak_bytes(self.0, SNAPSHOTS)
    }
}

/// Runs restic with its default options, and a repository in a local folder.
pub struct Restic(PathBuf);

impl Restic {
    pub async fn install() -> Result<Self> {
        Ok(Self(tools().await?.join("restic")))
    }

    pub async fn round(&self, folder: &Path) -> Result<Round> {
        let home = self.init().await?;
        let target = TempDir::new()?;
        let steps = [
            self.run(&home, &["backup", "."], folder).await?,
            self.run(&home, &["backup", "."], folder).await?,
            self.run(&home, &["restore", "latest", "--target", "."], target.path()).await?,
        ];
        ensure!(tree::paths(target.path())? == tree::paths(folder)?, "restic restored something else");
        let repository = home.path().join("repository");
        let files = tree::paths(&repository)?.into_iter().filter_map(|path| repository.join(path).metadata().ok());
        Ok(Round { steps, stored_bytes: files.filter(fs::Metadata::is_file).map(|file| file.len()).sum() })
    }

    /// Measures what every restic command spends before its work, most of it on deriving a key.
    pub async fn start_up(&self) -> Result<Run> {
        let home = self.init().await?;
        self.run(&home, &["snapshots"], home.path()).await
    }

    async fn init(&self) -> Result<TempDir> {
        let home = TempDir::new()?;
        self.run(&home, &["init"], home.path()).await?;
        Ok(home)
    }

    async fn run(&self, home: &TempDir, arguments: &[&str], folder: &Path) -> Result<Run> {
        let [repository, cache] = ["repository", "cache"].map(|name| home.path().join(name).display().to_string());
        let options = ["--quiet", "--insecure-no-password", "--repo", &repository, "--cache-dir", &cache];
        measure(&self.0, &[&options, arguments].concat(), folder).await
    }
}
