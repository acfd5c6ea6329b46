//! What a save leaves out.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::path;

const MOST_PATTERNS: usize = 1000;
const MOST_PATTERN_BYTES: usize = 1024;

/// Patterns that mean what they would in a .gitignore at the top folder. Mounts are left out whatever they say.
#[derive(Clone)]
pub struct Excludes(Gitignore);

impl Excludes {
    /// A problem completes a sentence that starts with the list's name, and quotes no pattern.
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        if patterns.len() > MOST_PATTERNS || patterns.iter().any(|pattern| pattern.len() > MOST_PATTERN_BYTES) {
            return Err("must be at most 1,000 patterns of 1,024 bytes".to_owned());
        }
        let mut builder = GitignoreBuilder::new(".");
        for (number, pattern) in (1..).zip(patterns) {
            builder
                .add_line(None, pattern)
                .map_err(|_| format!("must be .gitignore patterns; number {number} is not"))?;
        }
        builder.build().map(Self).map_err(|_| "are too complex together".to_owned())
    }

    /// For a walk that does not enter the folders which this leaves out.
    pub fn leaves_out(&self, path: &[u8], is_folder: bool) -> bool {
        path::is_mounted(path) || !path.is_empty() && self.0.matched(OsStr::from_bytes(path), is_folder).is_ignore()
    }

    /// For paths that come in any order.
    pub fn leaves_out_with_its_folder(&self, path: &[u8], is_folder: bool) -> bool {
        path::ancestors(path).any(|folder| self.leaves_out(folder, true)) || self.leaves_out(path, is_folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_to_git() {
        let excludes = Excludes::new(&["*.log", "!keep.log", "/build", "cache/", "/.env"].map(String::from)).unwrap();
        let left_out = |path: &str| excludes.leaves_out_with_its_folder(path.as_bytes(), false);
        for path in ["a.log", "src/a.log", "build/x", "src/cache/x", "cache/keep.log", ".env"] {
            assert!(left_out(path), "{path}");
        }
        for path in ["", "keep.log", "src/build", "cache", "env", "src/.env"] {
            assert!(!left_out(path), "{path}");
        }
        assert!(Excludes::new(&["{a".into()]).is_err());
    }
}
