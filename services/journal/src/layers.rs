//! The test that keeps imports pointing down the layers.

use std::{fs, path::Path};

/// The crate's folders, from the bottom. A file may name only its own and those before it.
const LAYERS: [&str; 9] = ["model", "access", "library", "chat", "project", "run", "tenant", "lifecycle", "fleet"];

/// The crate's own items that a source file names: the first name of each path that starts at the crate's root.
/// `depth` is how many times `super::` reaches that root from the file.
fn named_from_root(source: &str, depth: usize) -> Vec<String> {
    let code = String::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//")));
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            names.push(first_name(path));
            continue;
        };
        names.push(first_name(group));
        let mut nesting = 0;
        for (at, letter) in group.char_indices() {
            match letter {
                '{' => nesting += 1,
                '}' if nesting == 0 => break,
                '}' => nesting -= 1,
                ',' if nesting == 0 => names.push(first_name(&group[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn first_name(path: &str) -> String {
    path.trim_start().chars().take_while(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '*')).collect()
}

/// Returns whether a file in `layer` may refer to `name`. Every layer above `model` and `access` may also refer to
/// `Journal`, since the gRPC services are implemented on it.
fn may_name(layer: usize, name: &str) -> bool {
    LAYERS[..=layer].contains(&name) || name == "Journal" && !["model", "access"].contains(&LAYERS[layer])
}

fn upward_imports(folder: &Path, layer: usize, depth: usize) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(upward_imports(&path, layer, depth + 1));
            continue;
        }
        let depth = if path.ends_with("mod.rs") { depth } else { depth + 1 };
        let names = named_from_root(&fs::read_to_string(&path).unwrap(), depth);
        found.extend(
            names.iter().filter(|name| !may_name(layer, name)).map(|name| format!("{}: {name}", path.display())),
        );
    }
    found
}

#[test]
fn no_file_imports_from_a_layer_above_its_own() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folders = fs::read_dir(&source).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.count(), LAYERS.len(), "give the new folder its place in LAYERS");

    let upward = LAYERS.iter().enumerate().flat_map(|(layer, name)| upward_imports(&source.join(name), layer, 1));
    assert_eq!(Vec::from_iter(upward), [""; 0]);
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let source = "use crate::{\n    Journal,\n    access::{self, Read},\n    run,\n};\nuse super::super::fleet;\nuse super::row;\n\
                  // crate::tenant\nfn f() { crate::chat::g() }";
    let names = named_from_root(source, 2);
    assert_eq!(names, ["Journal", "access", "run", "fleet", "chat"]);
    assert_eq!(Vec::from_iter(names.iter().filter(|name| may_name(1, name))), ["access"]);
}
