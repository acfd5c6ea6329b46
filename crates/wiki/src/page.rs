//! Renders the pages. What a member wrote never becomes markup: it is quoted in front matter, and escaped in the body.

use std::collections::{BTreeMap, HashMap};

use custody_proto::{
    Timestamp, date_time,
    retrieval::v1::{LinkType, Memory, MemoryLink},
};
use serde_json::{Value, json};

use crate::NOTICE;

const INDEX: &str = "index.md";
const TITLE_CHARACTERS: usize = 80;
const NAME_BYTES: usize = 80;
const ID_CHARACTERS: usize = 13;

/// Whether an export could have given a file this name. No such name leads out of the folder.
pub fn is_name(name: &str) -> bool {
    name.strip_suffix(".md")
        .is_some_and(|stem| !stem.is_empty() && stem.chars().all(|c| c.is_alphanumeric() || c == '-'))
}

/// Renders every page, keyed by its file's name.
pub fn all(project_name: &str, memories: &[Memory], links: &[MemoryLink]) -> BTreeMap<String, String> {
    let stems = HashMap::<_, _>::from_iter(memories.iter().map(|memory| (&*memory.id, stem(memory))));
    let to = |id: &str| stems.get(id).map(|stem| format!("[[{stem}]]"));
    let mut lines: HashMap<&str, Vec<String>> = HashMap::new();
    for link in links {
        let (Some(from), Some(target)) = (to(&link.from_id), to(&link.to_id)) else { continue };
        let [forwards, backwards] = phrases(link.r#type());
        lines.entry(&link.from_id).or_default().push(format!("- {forwards} {target}\n"));
        lines.entry(&link.to_id).or_default().push(format!("- {backwards} {from}\n"));
    }
    let mut pages = BTreeMap::new();
    let mut index = BTreeMap::<String, Vec<String>>::new();
    for memory in memories {
        let mut links = lines.remove(&*memory.id).unwrap_or_default();
        links.extend(
            memory.source_memory_ids.iter().filter_map(|id| to(id)).map(|source| format!("- Came from {source}\n")),
        );
        let links = if links.is_empty() { String::new() } else { format!("\n## Links\n\n{}", links.concat()) };
        let stem = &stems[&*memory.id];
        let title = escaped(&title(memory));
        pages.insert(
            format!("{stem}.md"),
            format!("{}\n# {title}\n\n{}\n{links}", front_matter(memory), body(&memory.text)),
        );
        index.entry(kind(memory)).or_default().push(format!("- [[{stem}]] {title}\n"));
    }
    let sections = index.into_iter().map(|(kind, mut lines)| {
        lines.sort();
        format!("\n## {kind}\n\n{}", lines.concat())
    });
    pages.insert(
        INDEX.to_owned(),
        format!("# {}\n\n> {NOTICE}\n{}", escaped(project_name), String::from_iter(sections)),
    );
    pages
}

fn phrases(kind: LinkType) -> [&'static str; 2] {
    match kind {
        LinkType::Unspecified | LinkType::Related => ["Related to"; 2],
        LinkType::Supports => ["Supports", "Supported by"],
        LinkType::Contradicts => ["Contradicts", "Contradicted by"],
        LinkType::Causes => ["Causes", "Caused by"],
        LinkType::PartOf => ["Part of", "Has the part"],
    }
}

fn kind(memory: &Memory) -> String {
    memory.r#type().word()
}

fn title(memory: &Memory) -> String {
    let given = if memory.title.trim().is_empty() {
        memory.text.trim().lines().next().unwrap_or_default()
    } else {
        &memory.title
    };
    String::from_iter(given.trim().chars().take(TITLE_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }))
}

/// Returns a page's file name without `.md`: the title's words, and enough of the id to tell apart two memories with
/// one title.
fn stem(memory: &Memory) -> String {
    let words = title(memory).to_lowercase();
    let words = Vec::from_iter(words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())).join("-");
    let id = String::from_iter(memory.id.chars().filter(char::is_ascii_alphanumeric).take(ID_CHARACTERS));
    format!("{}-{id}", &words[..words.floor_char_boundary(NAME_BYTES)]).trim_start_matches('-').to_owned()
}

/// Renders the YAML front matter. Values are written as JSON, which is valid YAML once the characters that YAML takes
/// for line ends or refuses are escaped too.
fn front_matter(memory: &Memory) -> String {
    let time = |time: Option<Timestamp>| {
        json!(time.and_then(date_time).map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)))
    };
    let fields = [
        ("id", json!(memory.id)),
        ("title", json!(title(memory))),
        ("type", json!(kind(memory))),
        ("importance", json!(memory.importance)),
        ("tags", json!(memory.tags)),
        ("metadata", json!(Some(&memory.metadata).filter(|pairs| !pairs.is_empty()))),
        ("created", time(memory.create_time)),
        ("updated", time(memory.update_time)),
        ("expires", time(memory.expire_time)),
    ];
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let quoted = |value: &Value| {
        String::from_iter(
            value.to_string().chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }),
        )
    };
    let lines =
        fields.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| format!("{name}: {}\n", quoted(value)));
    format!("---\n{}---\n", String::from_iter(lines))
}

/// Escapes a line of Markdown, so that it cannot be a link, an embed, HTML, a heading, a comment or a block of code
/// that a plugin runs.
pub fn escaped(line: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in line.char_indices() {
        let is_markup = "\\`*[]<>#|~$%&^".contains(c)
            || c == '_'
                && !(line[..at].ends_with(char::is_alphanumeric) && line[at + 1..].starts_with(char::is_alphanumeric))
            || matches!(c, '=' | '-') && (line[at + 1..].starts_with(c) || line.trim().len() == 1);
        escaped.extend(is_markup.then_some('\\').into_iter().chain([if c.is_control() && c != '\t' {
            ' '
        } else {
            c
        }]));
    }
    escaped
}

fn body(text: &str) -> String {
    Vec::from_iter(text.trim().lines().map(escaped)).join("\n")
}
