use std::{fs, path::Path};

use custody_tests::Result;

fn sources(folder: &Path) -> Result<String> {
    let read = |path: &Path| if path.is_dir() { sources(path) } else { Ok(fs::read_to_string(path)?) };
    fs::read_dir(folder)?.map(|entry| read(&entry?.path())).collect()
}

#[test]
fn every_promise_in_the_docs_names_a_test_that_exists() -> Result<()> {
    let sources = sources(Path::new("contract"))? + &sources(Path::new("chart"))?;
    let page = fs::read_to_string("../docs/guarantees.md")?;
    let promises: Vec<_> =
        page.lines().filter(|line| line.starts_with("| ") && *line != "| Promise | Test |").collect();
    assert!(!promises.is_empty());
    for promise in promises {
        let tests: Vec<_> = promise.split('`').skip(1).step_by(2).collect();
        assert!(!tests.is_empty() && tests.iter().all(|test| sources.contains(&format!("fn {test}("))), "{promise}");
    }
    Ok(())
}
