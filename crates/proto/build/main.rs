//! Compiles `proto/` with no `protoc`.

mod requests;
mod stubs;

use std::{env, error::Error, fs, path::PathBuf};

use prost_types::FileDescriptorSet;

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from("../../proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo:rerun-if-changed={}", root.join("custody").display());

    let mut files = Vec::new();
    for package in fs::read_dir(root.join("custody"))? {
        for file in fs::read_dir(package?.path().join("v1"))? {
            files.push(file?.path());
        }
    }
    files.sort();

    let compile = |files: &[PathBuf]| {
        let mut compiler = protox::Compiler::new([&root])?;
        compiler.include_imports(true).include_source_info(true).open_files(files)?;
        Ok::<_, Box<dyn Error>>(compiler)
    };
    let compiler = compile(&files)?;
    files.retain(|file| !file.starts_with(root.join("custody/fleet")));
    // Encoded by protox because prost's own descriptor types would drop our options.
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    fs::write(out.join("public.bin"), compile(&files)?.encode_file_descriptor_set())?;
    fs::write(out.join("words.rs"), words(&compiler.file_descriptor_set()))?;
    fs::write(out.join("requests.rs"), requests::traits(&compiler.file_descriptor_set()))?;
    prost_build::Config::new()
        .service_generator(Box::new(stubs::Stubs))
        // A request's digest must not depend on the order of a map.
        .btree_map(["metadata"])
        .skip_debug([
            ".custody.journal.v1.ClaimToken",
            ".custody.credential_broker.v1.CallToken",
            ".custody.credential_broker.v1.SecretText",
        ])
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}

/// Gives each enum a method `word`. Its values all start as its zero value does.
fn words(protos: &FileDescriptorSet) -> String {
    let ours = protos.file.iter().filter_map(|file| Some((file.package().strip_prefix("custody.")?, &file.enum_type)));
    let enums = ours.flat_map(|(package, enums)| enums.iter().map(move |one| (package.replace('.', "::"), one)));
    String::from_iter(enums.map(|(module, one)| {
        let name = one.name();
        let prefix = one.value[0].name().trim_end_matches("UNSPECIFIED").len();
        format!(
            "impl {module}::{name} {{
                 /// Its name in lower case, without the prefix that all the enum's values share.
                 pub fn word(self) -> String {{ self.as_str_name()[{prefix}..].to_ascii_lowercase() }}
             }}"
        )
    }))
}
