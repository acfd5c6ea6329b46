//! The embedding model, downloaded into the cache. A file has its name only once its digest matched.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};

use crate::{files, tools::cache_dir};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";

struct Pinned {
    source: &'static str,
    name: &'static str,
    sha256: &'static str,
}

const FILES: [Pinned; 2] = [
    Pinned {
        source: "onnx/model_quantized.onnx",
        name: "model.onnx",
        sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    },
    Pinned {
        source: "tokenizer.json",
        name: "tokenizer.json",
        sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
];

/// Returns the folder that holds `model.onnx` and `tokenizer.json`, at once if they are there.
pub async fn install_model() -> Result<PathBuf> {
    let folder = cache_dir()?.join("models/all-MiniLM-L6-v2");
    let missing = |file: &&Pinned| !folder.join(file.name).exists();
    if !FILES.iter().any(|file| missing(&file)) {
        return Ok(folder);
    }
    let created = DirBuilder::new().recursive(true).mode(0o755).create(&folder);
    created.with_context(|| format!("cannot create {}", folder.display()))?;
    let _turn = files::lock(&folder.with_file_name("install.lock")).await?;

    let endpoint = env::var("HF_ENDPOINT").ok().filter(|value| !value.is_empty());
    let endpoint = endpoint.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
    for file in FILES.iter().filter(missing) {
        let url = format!("{endpoint}/{REPOSITORY}/resolve/main/{}", file.source);
        let downloaded = download(&url, file.sha256, &folder.join(file.name)).await;
        downloaded.with_context(|| {
            format!("cannot download {} of {REPOSITORY}; HF_ENDPOINT can name a mirror of Hugging Face", file.source)
        })?;
    }
    Ok(folder)
}

async fn download(url: &str, sha256: &str, path: &Path) -> Result<()> {
    let patience = Duration::from_secs(60);
    let client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;

    // It draws nothing unless stderr is a terminal.
    let progress = response.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let style = ProgressStyle::with_template("Downloading the embedding model {bar:30} {bytes} of {total_bytes}")?;
    let progress = progress.with_style(style).with_finish(ProgressFinish::AndClear);

    let partial = path.with_extension("partial");
    let (mut file, mut hasher) = (File::create(&partial)?, Sha256::new());
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        hasher.update(&chunk);
        progress.inc(chunk.len() as u64);
    }
    let found: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(found == sha256, "its SHA-256 is {found}, and this release needs {sha256}");
    file.sync_all()?;
    Ok(fs::rename(partial, path)?)
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    async fn serve_once(body: &'static str) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        tokio::spawn(async move {
            let mut lines = BufReader::new(listener.accept().await?.0).lines();
            while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
            let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            lines.get_mut().write_all(response.as_bytes()).await
        });
        Ok(url)
    }

    #[tokio::test]
    async fn only_a_download_with_the_pinned_digest_is_installed() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("model.onnx");

        let refused = download(&serve_once("something else").await?, SHA256_OF_ABC, &path).await.unwrap_err();
        assert!(refused.to_string().contains(SHA256_OF_ABC), "{refused}");
        assert!(!path.exists());

        download(&serve_once("abc").await?, SHA256_OF_ABC, &path).await?;
        assert_eq!(fs::read_to_string(path)?, "abc");
        Ok(())
    }
}
