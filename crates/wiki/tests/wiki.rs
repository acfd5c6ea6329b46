use std::{collections::BTreeSet, fs, os::unix::fs::symlink, path::Path};

use anyhow::Result;
use custody_proto::retrieval::v1::{LinkType, Memory, MemoryLink};
use custody_wiki::{Folder, MANIFEST, NOTICE};
use serde_json::{Value, json};
use tempfile::tempdir;

fn memory(id: &str, title: &str, text: &str) -> Memory {
    Memory { id: id.into(), title: title.into(), text: text.into(), r#type: 5, ..Default::default() }
}

fn export(folder: &Path, memories: &[Memory], links: &[MemoryLink]) -> Result<usize> {
    Ok(Folder::open(folder, "project")?.write("Launch", memories, links, drop)?.pruned)
}

fn names(folder: &Path) -> Result<BTreeSet<String>> {
    fs::read_dir(folder)?.map(|file| Ok(file?.file_name().to_string_lossy().into())).collect()
}

#[test]
fn pages_link_to_one_another_and_to_nothing_that_is_missing() -> Result<()> {
    let folder = tempdir()?;
    let link = |to: &str| MemoryLink {
        from_id: "a".into(),
        to_id: to.into(),
        r#type: LinkType::Causes.into(),
        similarity: None,
    };
    export(
        folder.path(),
        &[memory("a", "Full disk", "It filled."), memory("b", "", "Full disk\nagain")],
        &[link("b"), link("gone")],
    )?;

    let read = |name: &str| fs::read_to_string(folder.path().join(name));
    assert!(read("full-disk-a.md")?.ends_with("# Full disk\n\nIt filled.\n\n## Links\n\n- Causes [[full-disk-b]]\n"));
    assert!(read("full-disk-b.md")?.ends_with("- Caused by [[full-disk-a]]\n"));
    let index =
        format!("# Launch\n\n> {NOTICE}\n\n## lesson\n\n- [[full-disk-a]] Full disk\n- [[full-disk-b]] Full disk\n");
    assert_eq!(read("index.md")?, index);
    Ok(())
}

#[test]
fn no_title_leaves_the_folder_or_breaks_the_front_matter_and_no_text_is_markup() -> Result<()> {
    let top = tempdir()?;
    let long = "語".repeat(80);
    for title in ["../../etc/passwd", "a\"b: [c\u{2028}--- #d\\", "C:\\con", "...", "index", &long] {
        let folder = top.path().join("wiki");
        let text = "![[secret]] <img src=x>\r\n---\n```dataviewjs\nmax_depth";
        let hostile = Memory {
            tags: vec![title.into()],
            metadata: [("x\n---\n".into(), "\u{85}".into())].into(),
            ..memory("1", title, text)
        };
        export(&folder, &[hostile], &[])?;

        let mut pages = names(&folder)?;
        pages.retain(|name| !["index.md", MANIFEST].contains(&&**name));
        assert_eq!((pages.len(), names(top.path())?.len()), (1, 1));
        let page = fs::read_to_string(folder.join(pages.first().unwrap()))?;
        let [_, front, body] = Vec::from_iter(page.split("---\n"))[..] else { panic!("{page}") };
        let front: Value = serde_saphyr::from_str(front)?;
        assert_eq!(
            json!([front["title"], front["tags"], front["metadata"]]),
            json!([title, [title], { "x\n---\n": "\u{85}" }])
        );
        assert!(
            body.ends_with("!\\[\\[secret\\]\\] \\<img src=x\\>\n\\-\\--\n\\`\\`\\`dataviewjs\nmax_depth\n"),
            "{body}"
        );
    }
    Ok(())
}

#[test]
fn only_what_an_export_wrote_is_pruned_or_replaced() -> Result<()> {
    let folder = tempdir()?;
    let outside = tempdir()?;
    let at = |name: &str| folder.path().join(name);
    let kept = outside.path().join("kept");
    fs::write(at("notes-c.md"), "mine").and(fs::write(&kept, "mine"))?;
    export(folder.path(), &[memory("a", "One", "1"), memory("b", "Two", "2")], &[])?;
    fs::remove_file(at("one-a.md")).and(symlink(&kept, at("one-a.md")))?;

    assert_eq!(export(folder.path(), &[memory("a", "One", "1")], &[])?, 1);
    assert_eq!(
        names(folder.path())?,
        [MANIFEST, "index.md", "notes-c.md", "one-a.edited.md", "one-a.md"].map(String::from).into()
    );
    let refusal = export(folder.path(), &[memory("c", "Notes", "3")], &[]).unwrap_err();
    assert!(refusal.to_string().contains("is not from an export") && at("one-a.md").exists());
    assert_eq!([fs::read_to_string(&kept)?, fs::read_to_string(at("notes-c.md"))?], ["mine"; 2]);
    Ok(())
}

#[test]
fn a_manifest_of_another_project_or_with_a_foreign_path_is_refused() -> Result<()> {
    let folder = tempdir()?;
    export(folder.path(), &[], &[])?;
    assert!(Folder::open(folder.path(), "other").is_err_and(|error| error.to_string().contains("another project")));

    let manifest = fs::read_to_string(folder.path().join(MANIFEST))?;
    for changed in [manifest.replace("index.md", "../index.md"), "{".into()] {
        fs::write(folder.path().join(MANIFEST), changed)?;
        assert!(export(folder.path(), &[], &[]).is_err_and(|error| error.to_string().contains("cannot read")));
    }
    Ok(())
}

/// Each page that was moved aside, and whether it is known to have been edited.
fn kept_by_export(folder: &Path, memories: &[Memory]) -> Result<Vec<(String, bool)>> {
    let mut kept = Vec::new();
    Folder::open(folder, "project")?.write("Launch", memories, &[], |one| kept.push((one.kept_as, one.is_edited)))?;
    Ok(kept)
}

#[test]
fn a_second_edit_does_not_replace_the_first_and_a_changed_memory_is_no_edit() -> Result<()> {
    let folder = tempdir()?;
    let at = |name: &str| folder.path().join(name);
    export(folder.path(), &[memory("a", "One", "1")], &[])?;
    assert_eq!(kept_by_export(folder.path(), &[memory("a", "One", "2")])?, []);

    for (edit, kept_as) in [(&b"first"[..], "one-a.edited.md"), (b"\xff", "one-a.edited-2.md")] {
        fs::write(at("one-a.md"), edit)?;
        assert_eq!(kept_by_export(folder.path(), &[memory("a", "One", "2")])?, [(kept_as.into(), true)]);
    }

    assert_eq!(kept_by_export(folder.path(), &[])?, []);
    assert_eq!([fs::read(at("one-a.edited.md"))?, fs::read(at("one-a.edited-2.md"))?], [&b"first"[..], b"\xff"]);
    Ok(())
}

#[test]
fn under_a_manifest_without_digests_every_page_that_would_change_is_kept() -> Result<()> {
    let folder = tempdir()?;
    let memories = [memory("a", "One", "1"), memory("b", "Two", "2")];
    export(folder.path(), &memories, &[])?;
    let files = ["index.md", "one-a.md", "two-b.md"];
    let manifest = json!({ "format": 1, "project_id": "project", "notice": NOTICE, "files": files });
    fs::write(folder.path().join(MANIFEST), manifest.to_string())?;
    fs::write(folder.path().join("two-b.md"), "mine")?;

    assert_eq!(kept_by_export(folder.path(), &memories)?, [("two-b.edited.md".into(), false)]);

    assert_eq!(fs::read_to_string(folder.path().join("two-b.edited.md"))?, "mine");
    assert_eq!(kept_by_export(folder.path(), &[])?, []);
    Ok(())
}
