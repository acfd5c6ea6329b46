//! Source code.

use crate::*;

/// Reads the sections as one file, and expects them back.
async fn divides_into(name: &str, sections: &[(&str, &str)]) {
    let text: String = sections.iter().map(|(_, code)| format!("{code}\n\n")).collect();
    assert_eq!(outline(&read_however_saved(name, &text).await), sections);
}

#[tokio::test]
async fn rust_is_divided_by_definition() {
    let sections = [
        ("", "//! Shapes.\n\nmod other;\nuse std::fmt;\nconst SIDES: u8 = 4;"),
        ("Square", "/// Four sides.\n/// All equal.\n#[derive(Debug)]\nstruct Square; // for now"),
        ("fmt::Display for Square", "impl fmt::Display for Square {\n    fn fmt() {}\n}"),
        ("", "// A remark on nothing."),
        ("área", "/* Roughly. */\nfn área() {}"),
    ];
    divides_into("shapes.rs", &sections).await;
}

#[tokio::test]
async fn python_is_divided_by_definition() {
    let sections = [
        ("", "import os\nfrom sys import argv"),
        ("load", "# Slow.\n@cache\ndef load():\n    return 1"),
        ("Store", "# Keeps things.\nclass Store:\n    def put(self):\n        pass"),
        ("", "if __name__ == '__main__':\n    load()"),
    ];
    divides_into("store.py", &sections).await;
}

#[tokio::test]
async fn javascript_and_typescript_are_divided_by_definition() {
    let shared = [
        ("", "import a from 'a';\nconst limit = 3;"),
        ("load", "/** Slow. */\nexport default async function load() {}"),
        ("save", "// Fast.\nexport const save = () => 1;"),
        ("Store", "class Store {}"),
    ];
    let types = ("Row", "export interface Row { id: number }");
    let view = ("View", "const View = () => <p>hi</p>;");
    divides_into("a.js", &[&shared[..], &[view]].concat()).await;
    divides_into("a.ts", &[&shared[..], &[types, ("Old", "namespace Old {}")]].concat()).await;
    divides_into("a.tsx", &[&shared[..], &[types, view]].concat()).await;
}

#[tokio::test]
async fn go_is_divided_by_definition() {
    let sections = [
        ("", "package store\n\nimport \"os\""),
        ("Store", "// Store keeps things.\ntype Store struct{}"),
        ("Put", "// Put adds one.\nfunc (s *Store) Put() {}"),
        ("main", "func main() {}"),
    ];
    divides_into("store.go", &sections).await;
}

#[tokio::test]
async fn unnamed_pieces_are_joined_while_they_are_small() {
    let extracted = read_however_saved("a.py", &"print('0123456789')\n".repeat(100)).await;
    let lines: Vec<usize> = outline(&extracted).iter().map(|(_, code)| code.lines().count()).collect();
    assert_eq!(lines, [45, 45, 10]);
}

#[tokio::test]
async fn code_that_does_not_parse_or_is_huge_is_plain_text() {
    divides_into("a.rs", &[("", "fn whole() {}\n\nfn broken( {")]).await;
    assert_eq!(headings(&read("a.rs", "fn generated() {}\n".repeat(60_000)).await), [""]);
}
