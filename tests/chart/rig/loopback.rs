//! A range of loopback addresses for one test, so that its servers can have their usual ports.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

pub struct Loopback {
    range: u8,
    _claim: TcpListener,
}

impl Loopback {
    pub fn claim() -> Result<Self> {
        let claim =
            |range| Some(Self { range, _claim: TcpListener::bind((Ipv4Addr::new(127, range, 0, 1), 9999)).ok()? });
        (100..200).find_map(claim).context("no range of loopback addresses is free")
    }

    pub fn address(&self, row: u8, column: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.range, row, column)
    }
}
