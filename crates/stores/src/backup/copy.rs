//! Copies the objects that a backup place does not have yet. Objects are immutable, so one that is already there need
//! not be copied again.

use std::pin::Pin;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use object_store::{ObjectStore, path::Path};
use tokio::io::AsyncWriteExt;
use uuid::Uuid;

use super::{
    Backup, List, Place, Recipient,
    manifest::{ListFile, Listed, file_path, object_path},
};
use crate::{AT_ONCE, keys};

pub(super) struct Copier<'a> {
    pub place: &'a Place,
    pub id: Uuid,
    pub recipients: &'a [Recipient],
    /// The previous backup, whose lists give the digests of the objects that need not be copied.
    pub previous: Option<&'a Backup>,
}

pub(super) struct Copied {
    pub list: ListFile,
    pub new: usize,
    pub missing: usize,
}

impl Copier<'_> {
    /// Copies the objects with these keys, and writes the file that lists them. `keys` must be sorted.
    pub async fn copy(
        &self,
        list: List,
        from: &dyn ObjectStore,
        keys: impl Stream<Item = Result<String>>,
        progress: ProgressBar,
    ) -> Result<Copied> {
        let earlier = stream::iter(self.previous).flat_map(|previous| previous.list(list)).peekable();
        let paired = stream::try_unfold((Box::pin(keys), earlier), async |(mut keys, mut earlier)| {
            let Some(key) = keys.try_next().await? else { return anyhow::Ok(None) };
            let mut same = None;
            while let Some(one) =
                Pin::new(&mut earlier).next_if(|one| one.as_ref().map_or(true, |one| one.key <= key)).await
            {
                same = Some(one?).filter(|one| one.key == key);
            }
            Ok(Some(((key, same), (keys, earlier))))
        });
        let mut copied =
            std::pin::pin!(paired.map_ok(|(key, same)| self.copy_one(from, key, same)).try_buffered(AT_ONCE));
        let mut file = self.place.write(file_path(self.id, list.file()), &[]).await?;
        let [mut count, mut new, mut missing] = [0; 3];
        while let Some(outcome) = copied.try_next().await? {
            progress.inc(1);
            let Some((listed, is_new)) = outcome else {
                missing += 1;
                continue;
            };
            file.out.write_all(listed.line().as_bytes()).await?;
            (count, new) = (count + 1, new + usize::from(is_new));
        }
        Ok(Copied { list: ListFile { sha256: file.finish().await?.0, count }, new, missing })
    }

    /// Copies one object, unless the place has it. Returns its list entry and whether it had to be copied, or `None` if
    /// it had to be and the source lacks it.
    async fn copy_one(
        &self,
        from: &dyn ObjectStore,
        key: String,
        earlier: Option<Listed>,
    ) -> Result<Option<(Listed, bool)>> {
        let path = object_path(&key)?;
        match (keys::size(&*self.place.store, &path).await?, earlier) {
            (Some(size), Some(earlier)) if size == earlier.size => return Ok(Some((earlier, false))),
            // Keep the existing copy: encrypting the object again would give different bytes, and an older backup may
            // list the digest of these.
            (Some(_), None) if !self.recipients.is_empty() => {
                let (sha256, size) = self.place.digest(&path).await?;
                return Ok(Some((Listed { key, sha256, size }, false)));
            }
            _ => {}
        }
        let Some(bytes) = keys::get(from, &Path::parse(&key)?).await? else { return Ok(None) };
        let written = async {
            let mut file = self.place.write(path, self.recipients).await?;
            file.out.write_all(&bytes).await?;
            file.finish().await
        };
        let (sha256, size) = written.await.with_context(|| format!("cannot write a copy of the object {key}"))?;
        Ok(Some((Listed { key, sha256, size }, true)))
    }
}
