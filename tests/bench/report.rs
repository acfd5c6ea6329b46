//! Figures, and tables of them beside their targets.

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use custody_tests::{Fleet, Process};

#[derive(Default)]
pub struct Targets {
    missed: Vec<String>,
}

impl Targets {
    pub fn print(&mut self, name: &str, beside: &[f64], figure: f64, most: f64) {
        let beside: String = beside.iter().map(|figure| format!("{figure:>10.2}")).collect();
        println!("{name:<28}{beside}{figure:>10.2}{most:>10.2}");
        self.missed.extend((figure > most).then(|| name.to_owned()));
    }

    pub fn check(self) -> Result<()> {
        ensure!(self.missed.is_empty(), "over their targets: {}", self.missed.join(", "));
        Ok(())
    }
}

pub fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n{:<28}{}", "", String::from_iter(columns.iter().map(|column| format!("{column:>10}"))));
}

pub fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn mean(figures: &[f64]) -> f64 {
    figures.iter().sum::<f64>() / figures.len() as f64
}

pub async fn milliseconds<T, E: Into<anyhow::Error>>(work: impl Future<Output = Result<T, E>>) -> Result<f64> {
    let started = Instant::now();
    work.await.map_err(Into::into)?;
    Ok(started.elapsed().as_secs_f64() * 1000.0)
}

pub fn peak_bytes(fleet: &Fleet, process: Process) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", fleet.pid(process).context("it has ended")?))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("no VmHWM")?.trim().parse::<u64>()? * 1024)
}
