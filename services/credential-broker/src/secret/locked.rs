//! Bytes that are never swapped out, are left out of core dumps, and are wiped on drop.

use std::ops::Deref;

use custody_runtime::{Error, Result};
use memmap2::{Advice, MmapMut};
use zeroize::Zeroize;

/// Bytes in locked memory. They have pages of their own, so unlocking them unlocks nothing else.
pub struct Locked(MmapMut);

impl Locked {
    pub fn zeroed(length: usize) -> Result<Self> {
        let lock = || {
            let pages = MmapMut::map_anon(length)?;
            pages.lock()?;
            pages.advise(Advice::DontDump)?;
            std::io::Result::Ok(Self(pages))
        };
        lock().map_err(|_| Error::overloaded("its limit of locked memory, RLIMIT_MEMLOCK"))
    }

    pub fn copy(bytes: &[u8]) -> Result<Self> {
        let mut locked = Self::zeroed(bytes.len())?;
        locked.as_mut().copy_from_slice(bytes);
        Ok(locked)
    }
}

impl AsMut<[u8]> for Locked {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Deref for Locked {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_pages_are_locked_and_left_out_of_dumps() {
        let locked = Locked::copy(b"held").unwrap();
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let address = locked.as_ptr() as u64;
        let holds_it = |line: &str| {
            let bounds = line.split([' ', '-']).map_while(|bound| u64::from_str_radix(bound, 16).ok());
            matches!(Vec::from_iter(bounds)[..], [start, end] if (start..end).contains(&address))
        };
        let flags = maps.lines().skip_while(|line| !holds_it(line)).find(|line| line.starts_with("VmFlags")).unwrap();
        assert!(flags.contains(" lo") && flags.contains(" dd"), "{flags}");
        assert_eq!(&*locked, b"held");
    }
}
