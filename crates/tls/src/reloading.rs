//! A value that is made from files, and made again when they change.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use zeroize::Zeroizing;

/// Reads files, and remembers a hash of each one so that a change can be detected.
#[derive(Default)]
pub struct Files(Vec<(PathBuf, blake3::Hash)>);

impl Files {
    /// Reads a file. `setting` names it in an error.
    pub fn read(&mut self, setting: &str, path: &Path) -> Result<Zeroizing<Vec<u8>>> {
        let bytes = fs::read(path).with_context(|| format!("{setting}: cannot read {}", path.display()))?;
        self.0.push((path.to_owned(), blake3::hash(&bytes)));
        Ok(bytes.into())
    }

    /// Reads a password file, without the line end that an editor adds.
    pub fn password(&mut self, setting: &str, path: &Path) -> Result<Zeroizing<String>> {
        let bytes = self.read(setting, path)?;
        let text = str::from_utf8(&bytes).ok().with_context(|| format!("{setting} must be UTF-8 text"))?;
        let password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        ensure!(!password.is_empty(), "{setting} is empty");
        Ok(password.to_owned().into())
    }

    /// Returns whether any file has changed. It compares content, since Kubernetes updates a file by swapping a
    /// symbolic link above it, and modification times do not show that.
    fn changed(&self) -> bool {
        self.0.iter().any(|(path, hash)| !fs::read(path).is_ok_and(|now| blake3::hash(&Zeroizing::new(now)) == *hash))
    }
}

type Make<T> = Box<dyn Fn(&mut Files) -> Result<T> + Send + Sync>;

/// A value that is built from files, and can be rebuilt when they change. Clones share the value.
pub struct Reloading<T> {
    value: watch::Sender<Arc<T>>,
    source: Arc<(Make<T>, Mutex<Files>)>,
}

impl<T> Clone for Reloading<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), source: self.source.clone() }
    }
}

impl<T> Reloading<T> {
    pub fn new(make: impl Fn(&mut Files) -> Result<T> + Send + Sync + 'static) -> Result<Self> {
        let mut files = Files::default();
        let value = watch::Sender::new(Arc::new(make(&mut files)?));
        Ok(Self { value, source: Arc::new((Box::new(make), Mutex::new(files))) })
    }

    pub fn current(&self) -> Arc<T> {
        self.value.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<T>> {
        self.value.subscribe()
    }

    /// Rebuilds the value if a file has changed, and returns whether it did. After an error the last good value stays.
    pub fn refresh(&self) -> Result<bool> {
        self.make_again_if(Files::changed)
    }

    /// Rebuilds the value even if no file has changed, as for a client whose connections have hung.
    pub fn renew(&self) -> Result<()> {
        self.make_again_if(|_| true).map(drop)
    }

    fn make_again_if(&self, is_due: fn(&Files) -> bool) -> Result<bool> {
        let (make, in_use) = &*self.source;
        let mut in_use = in_use.lock().unwrap_or_else(PoisonError::into_inner);
        if !is_due(&in_use) {
            return Ok(false);
        }
        let mut files = Files::default();
        self.value.send_replace(Arc::new(make(&mut files)?));
        *in_use = files;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_or_missing_file_leaves_the_last_good_value() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("password");
        fs::write(&path, "first\n")?;
        let password = Reloading::new({
            let path = path.clone();
            move |files| files.password("the password", &path)
        })?;
        assert!(!password.refresh()?);

        fs::write(&path, "\n")?;
        assert_eq!(password.refresh().unwrap_err().to_string(), "the password is empty");
        fs::remove_file(&path)?;
        assert!(password.refresh().is_err());
        assert_eq!(**password.current(), "first");

        fs::write(&path, "\u{feff} second \r\n")?;
        assert!(password.refresh()?);
        assert_eq!(**password.current(), " second ");
        Ok(())
    }
}
