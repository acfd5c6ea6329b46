//! Loads the documents named on the command line, and prints the time that each took and what it omits.

use std::{env, error::Error, fs, time::Instant};

use custody_openapi::Document;

fn main() -> Result<(), Box<dyn Error>> {
    for path in env::args().skip(1) {
        let bytes = fs::read(&path)?;
        let start = Instant::now();
        let document = Document::parse(&bytes)?;
        let (time, offered, omitted) = (start.elapsed(), document.operations().len(), document.omitted());
        println!("{path}: {} bytes in {time:.0?}, {offered} offered, {} omitted", bytes.len(), omitted.len());
        for omission in omitted {
            println!("  {}: {}", omission.operation, omission.reason);
        }
    }
    Ok(())
}
