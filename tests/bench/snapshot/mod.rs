//! Snapshots beside restic on a real virtual environment, then memory on one huge file, and time
//! against the number of files. Everything goes through the `custody` command and the service.

mod peers;

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    time::Duration,
};

use anyhow::Result;
use custody_tests::{
    Fleet,
    tree::{self, MIB},
};
use tempfile::TempDir;

use self::peers::{Custody, Restic, Round, Run};
use crate::report::{Targets, heading, median};

const PACKAGES: &str = "numpy==2.4.6 scipy==1.17.1 pandas==3.1.2 scikit-learn==1.9.1 matplotlib==3.11.2";
const ROUNDS: usize = 5;
const STEPS: [&str; 3] = ["first save", "unchanged save", "restore"];
const MOST_MIB: f64 = 256.0;

pub async fn run() -> Result<()> {
    let home = TempDir::new()?;
    let mut targets = Targets::default();
    let install = format!("python3 -m venv venv; venv/bin/pip install --quiet --only-binary :all: {PACKAGES}");
    tree::shell(home.path(), &install).await?;
    beside_restic(&home.path().join("venv"), &mut targets).await?;
    one_huge_file(&mut targets).await?;
    many_files(&mut targets).await?;
    targets.check()
}

async fn beside_restic(venv: &Path, targets: &mut Targets) -> Result<()> {
    let restic = Restic::install().await?;
    let fleet = Fleet::own().await?;
    let s3_fleet = Fleet::snapshots(true, "").await?;
    let mut theirs = Vec::new();
    let mut ours = Vec::new();
    let mut on_s3 = Vec::new();
    for _ in 0..ROUNDS {
        theirs.push(restic.round(venv).await?);
        ours.push(Custody(&fleet).round(venv).await?);
        on_s3.push(Custody(&s3_fleet).round(venv).await?);
    }

    let sizes = tree::paths(venv)?.into_iter().filter_map(|path| venv.join(path).symlink_metadata().ok());
    let sizes: Vec<_> = sizes.filter(fs::Metadata::is_file).map(|file| file.len()).collect();
    let count = sizes.len();
    let megabytes = sizes.iter().sum::<u64>() / 1_000_000;
    let title = format!("A virtual environment of {count} files and {megabytes} MB, median of {ROUNDS}");
    heading(&title, &["(MinIO)", "custody", "restic", "ratio", "at most"]);
    let mut compare = |name: &str, most, figure: &dyn Fn(&Round) -> f64| {
        let figures = [&on_s3, &ours, &theirs].map(|rounds| median(rounds.iter().map(figure)));
        targets.print(name, &figures, figures[1] / figures[2], most);
    };
    for (step, most) in [0.6, 0.3, 0.9].into_iter().enumerate() {
        compare(&format!("{}, s", STEPS[step]), most, &|round| round.steps[step].seconds);
    }
    compare("stored, MB", 1.05, &|round| round.stored_bytes as f64 / 1e6);
    println!("{:<48}{:>10.2}", "restic's start-up alone, s", restic.start_up().await?.seconds);
    memory("on the virtual environment", &fleet, &ours, targets)
}

async fn one_huge_file(targets: &mut Targets) -> Result<()> {
    let folder = TempDir::new()?;
    let fleet = Fleet::own().await?;
    let mut file = File::create(folder.path().join("huge"))?;
    (0..5000).try_for_each(|seed| file.write_all(&tree::noise(seed, 1_000_000)))?;
    let round = Custody(&fleet).round(folder.path()).await?;
    let [save, _, restore] = round.steps.map(|run| run.seconds);
    memory(
        &format!("on one file of 5 GB, saved in {save:.1} s and restored in {restore:.1} s"),
        &fleet,
        &[round],
        targets,
    )
}

fn memory(title: &str, fleet: &Fleet, rounds: &[Round], targets: &mut Targets) -> Result<()> {
    heading(&format!("Peak memory {title}"), &["MiB", "at most"]);
    let client = rounds.iter().flat_map(|round| round.steps).map(|run: Run| run.peak_bytes).max().unwrap_or_default();
    targets.print("client", &[], client as f64 / MIB as f64, MOST_MIB);
    targets.print("service", &[], Custody(fleet).service_peak_bytes()? as f64 / MIB as f64, MOST_MIB);
    Ok(())
}

async fn many_files(targets: &mut Targets) -> Result<()> {
    let fleet = Fleet::own().await?;
    let mut sizes = Vec::new();
    for count in [10_000, 100_000] {
        let folder = TempDir::new()?;
        let mut rounds = Vec::new();
        for number in 0..count {
            let inner = folder.path().join((number / 100).to_string());
            fs::create_dir_all(&inner)?;
            fs::write(inner.join(number.to_string()), tree::noise(number, 1000))?;
        }
        // A file that was written a moment ago is read by the second save too.
        tokio::time::sleep(Duration::from_secs(1)).await;
        for _ in 0..3 {
            rounds.push(Custody(&fleet).round(folder.path()).await?);
        }
        sizes.push(rounds);
    }
    heading("Files of 1,000 bytes, median of 3", &["10,000", "100,000", "ratio", "at most"]);
    for (step, name) in STEPS.into_iter().enumerate() {
        let [few, many] = [0, 1].map(|size| median(sizes[size].iter().map(|round| round.steps[step].seconds)));
        targets.print(&format!("{name}, s"), &[few, many], many / few, 13.0);
    }
    memory("on 100,000 files", &fleet, &sizes[1], targets)
}
