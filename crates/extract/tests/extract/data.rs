//! CSV and JSON.

use custody_extract::Unescaped;

use crate::*;

fn rows(delimiter: char) -> String {
    let row = |number| format!("{number}{delimiter}\"two\nlines, é; here\"{delimiter}\n");
    format!("id{delimiter}note{delimiter}due\n{}", (0..100).map(row).collect::<String>())
}

#[tokio::test]
async fn a_table_is_divided_into_whole_rows_under_its_column_names() {
    for (name, delimiter) in [("a.csv", ','), ("a.csv", ';'), ("a.csv", '\t'), ("a.tsv", '\t')] {
        let extracted = read_however_saved(name, &rows(delimiter)).await;
        assert_eq!(headings(&extracted), ["id, note, due"; 3]);
        for (_, rows) in outline(&extracted) {
            assert!((600..=900).contains(&rows.len()), "{}", rows.len());
            assert!(rows.ends_with(&format!("here\"{delimiter}")), "{rows}");
        }
    }
}

#[tokio::test]
async fn empty_rows_change_no_section() {
    let last_lines = |extracted: &Extracted| -> Vec<String> {
        let last = |rows: &str| rows.lines().rfind(|line| line.ends_with("two")).unwrap().to_owned();
        outline(extracted).into_iter().map(|(heading, rows)| format!("{heading} {}", last(rows))).collect()
    };
    let clean = read("a.csv", rows(';')).await;
    let padded = read_however_saved("a.csv", &format!("\n;;\n{}", rows(';').replace(";\n", ";\n\n;;\n"))).await;
    assert_eq!(last_lines(&padded), last_lines(&clean));
}

#[tokio::test]
async fn an_untidy_table_keeps_its_column_names() {
    assert_eq!(headings(&read("a.csv", "sep=;\nname;\"net,\nprice\"\ntea;1,5\n").await), ["name, net, price"]);
    for above in ["Prices", "Prices;;\n", "# exported in May, by hand"] {
        assert_eq!(headings(&read("a.csv", format!("{above}\nname;net;tax\ntea;1;2\n")).await), ["name, net, tax"]);
    }
    let ragged = "a,b\n1\n1,2,3\n\"never closed,4\n5,6";
    assert_eq!(outline(&read("a.csv", ragged).await), [("a, b", ragged)]);
}

#[tokio::test]
async fn json_is_divided_by_member() {
    let long = "é".repeat(500);
    let text = format!("{{\n  \"a\": 1,\n  \"b\": [2],\n  \"c/~\\n\\u00e9\": \"{long}\",\n  \"d\": null\n}}\n");
    assert_eq!(
        outline(&read_however_saved("a.json", &text).await),
        [
            ("/a", "{\n  \"a\": 1,\n  \"b\": [2],"),
            ("/c~1~0 é", &format!("\"c/~\\n\\u00e9\": \"{long}\",")),
            ("/d", "\"d\": null\n}"),
        ]
    );
}

#[tokio::test]
async fn items_and_lines_are_joined_while_they_are_small() {
    let items = vec![format!("{{\"note\": \"{}\"}}", "x".repeat(400)); 5];
    let array = read_however_saved("a.json", &format!("[{}]", items.join(","))).await;
    assert_eq!(headings(&array), ["/0", "/2", "/4"]);
    for name in ["a.jsonl", "a.json"] {
        let lines = read_however_saved(name, &items.join("\n\n")).await;
        assert_eq!(headings(&lines), ["/0", "/2", "/4"]);
        assert_eq!(outline(&lines)[2].1, items[4]);
    }
}

#[tokio::test]
async fn json_that_does_not_parse_is_plain_text() {
    for (name, text) in [("a.json", "{\"a\": 1, // why\n}"), ("a.jsonl", "{\"a\": 1}\n{\"a\":"), ("a.json", "\"a\"")] {
        assert_eq!(outline(&read(name, text).await), [("", text)]);
    }
}

#[tokio::test]
async fn deeply_nested_json_is_read() {
    assert_eq!(headings(&read("a.json", "[".repeat(100_000) + &"]".repeat(100_000)).await), ["/0"]);
}

#[tokio::test]
async fn json_is_marked_to_be_read_without_its_escapes() {
    let json = r#"{"a": "Gr\u00f6\u00dfe\nlast \ud83d\ude00 \"q\" C:\\users \/ \ud83d"}"#;
    for (name, has_escapes) in [("a.json", true), ("a.jsonl", true), ("a.har", true), ("a.txt", false)] {
        assert_eq!(read(name, json).await.has_escapes, has_escapes, "{name}");
    }
    let mut plain = Unescaped::new(json);
    assert_eq!(plain.text, "{\"a\": \"Größe\nlast 😀 \"q\" C:\\users / \\ud83d\"}");
    for word in ["last", "users"] {
        assert_eq!(Some(plain.source_offset(plain.text.find(word).unwrap())), json.find(word));
    }
}

#[tokio::test]
async fn a_picture_in_base64_is_in_no_section_and_moves_no_offset() {
    let picture = "iVBORw0KGgo+/9".repeat(200);
    for (name, before, after) in [
        ("a.md", "See ![map](data:image/png;base64,", ") above."),
        ("a.svg", "<image href='data:image/png;base64,", "'/>"),
        ("a.json", r#"{"png": ""#, r#""}"#),
    ] {
        let extracted = read(name, format!("{before}{picture}{after}")).await;
        assert_eq!(Vec::from_iter(outline(&extracted).into_iter().map(|(_, text)| text)), [before, after]);
        assert_eq!(extracted.sections[1].range.start, before.len() + picture.len());
    }
    let genes = format!(r#"["{}"]"#, "GATTACA".repeat(300));
    assert_eq!(text("a.json", &genes).await, genes);
}

#[tokio::test]
async fn a_notebook_gives_its_cells_and_the_outputs_that_are_text() {
    let notebook = r###"{"nbformat": 4, "cells": [
        {"cell_type": "markdown", "source": ["# Sales\n", "By r\u00e9gion."]},
        {"cell_type": "code", "source": "# no heading\nshow()", "outputs": [
            {"output_type": "stream", "text": ["loaded\n"]},
            {"output_type": "display_data", "data": {"image/png": "iVBORw0KGgo", "text/plain": ["<Figure>"]}},
            {"output_type": "execute_result", "data": {"text/html": "<b>North</b>", "text/plain": "<HTML object>"}},
            {"output_type": "error", "ename": "KeyError", "evalue": "\u001b[31mSouth", "traceback": []}]},
        {"cell_type": "markdown", "source": "## Next"}]}"###;
    let extracted = judge(Command::new(CHILD), CAPS, "a.ipynb", "application/json", notebook.as_bytes()).await.unwrap();
    assert_eq!(headings(&extracted), ["Sales", "Sales > Next"]);
    let lines = Vec::from_iter(extracted.text.lines().filter(|line| !["", "~~~~"].contains(line)));
    assert_eq!(
        lines,
        ["# Sales", "By région.", "# no heading", "show()", "loaded", "North", "KeyError: South", "## Next"]
    );
    assert_eq!(failure("a.ipynb", r#"{"name": "other"}"#).await, Failure::Malformed);
}
