//! Tables of figures beside their targets.

use anyhow::{Result, ensure};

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
