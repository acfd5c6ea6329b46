//! What a save leaves out.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::path;

const MOST_PATTERNS: usize = 1000;
const MOST_PATTERN_BYTES: usize = 1024;

/// Patterns with the meaning that they would have in a .gitignore in the top folder. Mounts are always left out.
#[derive(Clone)]
pub struct Excludes(Gitignore);

impl Excludes {
    /// Compiles the patterns. An error completes a sentence that starts with the list's name, and quotes no pattern.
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

    /// Returns whether the path itself is excluded. It ignores parent folders, so the caller must not walk into an
    /// excluded folder.
    pub fn leaves_out(&self, path: &[u8], is_folder: bool) -> bool {
        path::is_mounted(path) || !path.is_empty() && self.0.matched(OsStr::from_bytes(path), is_folder).is_ignore()
    }

    /// Returns whether the path or any of its parent folders is excluded. Use it for paths that come in any order.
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
