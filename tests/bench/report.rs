//! Figures, and tables of them beside their targets.

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use custody_tests::{Fleet, Process, Service};

pub const MIB: f64 = (1 << 20) as f64;

#[derive(Default)]
pub struct Targets {
    missed: Vec<String>,
}

impl Targets {
    pub fn print(&mut self, name: &str, beside: &[f64], figure: f64, most: f64) {
        row(name, &[beside, &[figure, most]].concat());
        self.missed.extend((figure > most).then(|| name.to_owned()));
    }

    pub fn print_least(&mut self, name: &str, beside: &[f64], figure: f64, least: f64) {
        row(name, &[beside, &[figure, least]].concat());
        self.missed.extend((figure < least).then(|| name.to_owned()));
    }

    /// Prints each service's peak memory since it started. The fleet must have no model.
    pub fn print_peaks(&mut self, fleet: &Fleet, title: &str, most: f64) -> Result<()> {
        heading(title, &["MiB", "at most"]);
        for service in Service::ALL.into_iter().filter(|service| fleet.pid(Process::Service(*service, 0)).is_some()) {
            self.print(service.name(), &[], peak_bytes(fleet, Process::Service(service, 0))? as f64 / MIB, most);
        }
        Ok(())
    }

    pub fn check(self) -> Result<()> {
        ensure!(self.missed.is_empty(), "these miss their targets: {}", self.missed.join("; "));
        Ok(())
    }
}

pub fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n{:<32}{}", "", String::from_iter(columns.iter().map(|column| format!("{column:>11}"))));
}

pub fn row(name: &str, figures: &[f64]) {
    println!("{name:<32}{}", String::from_iter(figures.iter().map(|figure| format!("{figure:>11.2}"))));
}

pub fn median(figures: impl Iterator<Item = f64>) -> f64 {
    percentile(figures, 50)
}

pub fn percentile(figures: impl Iterator<Item = f64>, percent: usize) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() * percent / 100]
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
    peak_bytes_of(fleet.pid(process).context("it has ended")?)
}

pub fn peak_bytes_of(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("no VmHWM")?.trim().parse::<u64>()? * 1024)
}
