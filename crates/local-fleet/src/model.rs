//! Downloads models into the cache. A file gets its final name only once it is complete and matches its pinned digest.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};

use crate::{files, tools::cache_dir};

const FILES: [&str; 2] = ["model.onnx", "tokenizer.json"];
/// The files that say how a model is run. It need not have them all. The last is the one that retrieval insists on, so a
/// folder that has it is complete.
const RECIPE: [&str; 4] = ["modules.json", "config_sentence_transformers.json", "README.md", "1_Pooling/config.json"];

struct Model<'a> {
    repository: &'a str,
    /// The paths in the repository at which the ONNX file may be. The first that exists is used.
    networks: &'a [&'a str],
    /// The SHA-256 of each of `FILES`.
    pinned: Option<[&'a str; 2]>,
}

const EMBEDDER: Model = Model {
    repository: "Xenova/all-MiniLM-L6-v2",
    networks: &["onnx/model_quantized.onnx"],
    pinned: Some([
        "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    ]),
};

const RERANKER: Model = Model {
    repository: "cross-encoder/ms-marco-MiniLM-L6-v2",
    networks: &["onnx/model_qint8_avx512_vnni.onnx"],
    pinned: Some([
        "3573b6b9593cb2f75987a31815d409ca3dd8808629118fd20451bb1a5d90cec7",
        "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66",
    ]),
};

/// Returns the folder that holds `model.onnx` and `tokenizer.json`, at once if they are there. `chosen` is such a folder,
/// or a repository of Hugging Face.
pub async fn install_model(chosen: Option<&str>) -> Result<PathBuf> {
    let Some(chosen) = chosen.filter(|chosen| *chosen != EMBEDDER.repository) else { return install(&EMBEDDER).await };
    if Path::new(chosen).is_dir() {
        ensure!(
            FILES.iter().all(|name| Path::new(chosen).join(name).is_file()),
            "{chosen} must hold {}",
            FILES.join(" and ")
        );
        return Ok(path::absolute(chosen)?);
    }
    install(&named(chosen)?).await
}

fn named(chosen: &str) -> Result<Model<'_>> {
    let is_word = |word: &str| {
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_repository = chosen.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name));
    ensure!(is_repository, "the model must be a folder, or a repository such as {}", EMBEDDER.repository);
    Ok(Model { repository: chosen, networks: &["onnx/model_quantized.onnx", "onnx/model.onnx"], pinned: None })
}

/// Installs the cross-encoder that reranks search results, and returns its folder.
pub async fn install_reranker() -> Result<PathBuf> {
    install(&RERANKER).await
}

async fn install(model: &Model<'_>) -> Result<PathBuf> {
    let endpoint = env::var("HF_ENDPOINT").ok().filter(|value| !value.is_empty());
    let endpoint = endpoint.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
    fetch(model, endpoint, &cache_dir()?.join("models")).await
}

async fn fetch(Model { repository, networks, pinned }: &Model<'_>, endpoint: &str, models: &Path) -> Result<PathBuf> {
    let folder = models.join(repository);
    let recipe = if pinned.is_some() { &[][..] } else { &RECIPE };
    if FILES.iter().chain(recipe.last()).all(|name| folder.join(name).exists()) {
        return Ok(folder);
    }
    let created = DirBuilder::new().recursive(true).mode(0o755).create(&folder);
    created.with_context(|| format!("cannot create {}", folder.display()))?;
    let _turn = files::lock(&models.join("install.lock")).await?;

    for (at, sources) in [*networks, &FILES[1..]].into_iter().enumerate() {
        let path = folder.join(FILES[at]);
        let mut outcome = Ok(());
        for source in sources.iter().filter(|_| !path.exists()) {
            outcome =
                download(&format!("{endpoint}/{repository}/resolve/main/{source}"), pinned.map(|all| all[at]), &path)
                    .await;
        }
        outcome.with_context(|| {
            format!(
                "cannot download {} of {repository}; HF_ENDPOINT can name a mirror of Hugging Face",
                sources.join(" or ")
            )
        })?;
    }
    for name in recipe {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&folder))?;
        let is_absent = |error: &anyhow::Error| {
            error.downcast_ref().and_then(reqwest::Error::status) == Some(reqwest::StatusCode::NOT_FOUND)
        };
        match download(&format!("{endpoint}/{repository}/resolve/main/{name}"), None, &path).await {
            Err(error) if is_absent(&error) => {}
            outcome => outcome.with_context(|| format!("cannot download {name} of {repository}"))?,
        }
    }
    Ok(folder)
}

async fn download(url: &str, sha256: Option<&str>, path: &Path) -> Result<()> {
    let patience = Duration::from_secs(60);
    let client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;

    // The bar draws nothing unless stderr is a terminal.
    let progress = response.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let style = ProgressStyle::with_template("Downloading a model {bar:30} {bytes} of {total_bytes}")?;
    let progress = progress.with_style(style).with_finish(ProgressFinish::AndClear);

    let partial = path.with_extension("partial");
    let mut file = File::create(&partial)?;
    let mut hasher = Sha256::new();
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        hasher.update(&chunk);
        progress.inc(chunk.len() as u64);
    }
    let found = hex::encode(hasher.finalize());
    let sha256 = sha256.unwrap_or(&found);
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

    /// Starts a mock of Hugging Face that serves these paths with these bodies, and returns its origin.
    async fn hub(files: &'static [(&str, &str)]) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let mut lines = BufReader::new(socket).lines();
                let asked = lines.next_line().await?.unwrap_or_default();
                while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
                let found = files.iter().find(|(path, _)| asked.split(' ').nth(1) == Some(path));
                let (status, body) = found.map_or((404, ""), |(_, body)| (200, body));
                let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
                lines.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
            }
            anyhow::Ok(())
        });
        Ok(url)
    }

    #[tokio::test]
    async fn a_named_model_is_its_quantized_network_or_else_its_plain_one() -> Result<()> {
        let models = tempfile::tempdir()?;
        let hub = hub(&[
            ("/a/both/resolve/main/onnx/model_quantized.onnx", "quantized"),
            ("/a/both/resolve/main/onnx/model.onnx", "plain"),
            ("/a/both/resolve/main/tokenizer.json", "{}"),
            ("/a/one/resolve/main/onnx/model.onnx", "plain"),
            ("/a/one/resolve/main/tokenizer.json", "{}"),
            ("/a/one/resolve/main/1_Pooling/config.json", "pooling"),
        ])
        .await?;

        for (name, network) in [("a/both", "quantized"), ("a/one", "plain")] {
            let folder = fetch(&named(name)?, &hub, models.path()).await?;
            assert_eq!(FILES.map(|file| fs::read_to_string(folder.join(file)).unwrap()), [network, "{}"]);
        }
        assert_eq!(fs::read_to_string(models.path().join("a/one/1_Pooling/config.json"))?, "pooling");
        let missing = fetch(&named("a/none")?, &hub, models.path()).await.unwrap_err();
        assert!(missing.to_string().contains("onnx/model.onnx of a/none"), "{missing}");
        assert!(["../up", "a/../b", "plain"].iter().all(|name| named(name).is_err()));
        Ok(())
    }

    #[tokio::test]
    async fn only_a_download_with_the_pinned_digest_is_installed() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("model.onnx");

        let refused = download(&hub(&[("/", "something else")]).await?, Some(SHA256_OF_ABC), &path).await.unwrap_err();
        assert!(refused.to_string().contains(SHA256_OF_ABC), "{refused}");
        assert!(!path.exists());

        download(&hub(&[("/", "abc")]).await?, Some(SHA256_OF_ABC), &path).await?;
        assert_eq!(fs::read_to_string(path)?, "abc");
        Ok(())
    }
}
