//! Published documents, from the folder that `CUSTODY_DATA` names. `make test` runs this test when that folder is there.

use std::{env, fs, path::PathBuf};

use custody_openapi::{Document, OmitCode};
use serde_json::Value;

fn documents() -> Vec<(Vec<u8>, Document)> {
    let folder = PathBuf::from(env::var_os("CUSTODY_DATA").expect("CUSTODY_DATA should be set")).join("openapi");
    let files = fs::read_dir(&folder).unwrap_or_else(|error| panic!("cannot read {}: {error}", folder.display()));
    let paths = files.map(|file| file.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "json" || it == "yaml"));
    let parse = |bytes: Vec<u8>| {
        let document = Document::parse(&bytes).unwrap();
        (bytes, document)
    };
    paths.map(|path| parse(fs::read(path).unwrap())).collect()
}

#[test]
#[ignore = "needs the public data in $CUSTODY_DATA/openapi"]
fn every_operation_is_usable_or_asks_for_a_secret() {
    let documents = documents();
    assert!(!documents.is_empty(), "$CUSTODY_DATA/openapi has no .json or .yaml file");
    for (bytes, document) in documents {
        for omitted in document.omitted() {
            assert!(matches!(omitted.code, OmitCode::Secret | OmitCode::FreeFormCredential), "{omitted:?}");
        }
        for operation in document.operations() {
            assert!(jsonschema::draft202012::meta::is_valid(&document.input_schema(operation)), "{operation:?}");
            if let Err(error) = document.prepare(operation, operation.effect, "{}") {
                assert!(error.to_string().starts_with("the arguments must have `"), "{operation:?}: {error}");
            }
        }
        if let Ok(root) = serde_json::from_slice::<Value>(&bytes) {
            let keys = root["paths"].as_object().unwrap().values().flat_map(|item| item.as_object().unwrap().keys());
            let count =
                keys.filter(|key| ["get", "put", "post", "delete", "patch", "head"].contains(&key.as_str())).count();
            assert_eq!(document.operations().len() + document.omitted().len(), count);
        }
    }
}
