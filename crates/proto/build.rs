//! Compiles `proto/` with no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from("../../proto");
    println!("cargo:rerun-if-changed={}", root.join("custody").display());

    let mut files = Vec::new();
    for package in fs::read_dir(root.join("custody"))? {
        for file in fs::read_dir(package?.path().join("v1"))? {
            files.push(file?.path());
        }
    }
    files.sort();

    let mut compiler = protox::Compiler::new([root])?;
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    // Encoded by protox because prost's own descriptor types would drop the `admits` option.
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure()
        // A request's digest must not depend on the order of a map.
        .btree_map(".custody.retrieval.v1.Memory.metadata")
        .btree_map(".custody.retrieval.v1.MemoryFilter.metadata")
        .skip_debug([
            ".custody.journal.v1.ClaimToken",
            ".custody.credential_broker.v1.CallToken",
            ".custody.credential_broker.v1.SecretText",
        ])
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
