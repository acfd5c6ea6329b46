//! Decides whether what is written like an absolute path names a place in a file system.

use crate::personal::boundary::tail;

/// Folders at the top of common systems and containers.
const TOP_FOLDERS: [&str; 31] = [
    "home",
    "Users",
    "root",
    "var",
    "etc",
    "usr",
    "opt",
    "tmp",
    "mnt",
    "srv",
    "bin",
    "sbin",
    "lib",
    "lib64",
    "proc",
    "sys",
    "dev",
    "run",
    "boot",
    "snap",
    "nix",
    "private",
    "Volumes",
    "Library",
    "Applications",
    "System",
    "cygdrive",
    "scratch",
    "workspace",
    "builds",
    "media",
];

/// Folders that are as often the start of a route, so what follows them must not look like one.
const DOUBTFUL_FOLDERS: [&str; 9] = ["app", "data", "work", "workspaces", "code", "src", "repo", "project", "storage"];

/// What a site's routes start with, even those that end in a file's name.
const SITE_FOLDERS: [&str; 13] =
    ["api", "static", "assets", "docs", "images", "img", "css", "js", "public", "blog", "wiki", "en", "fonts"];

/// Names under `/dev` that are the same on every machine, and so reveal nothing.
const DEVICES: [&str; 8] = ["null", "zero", "random", "urandom", "stdin", "stdout", "stderr", "tty"];

const METHODS: [&str; 7] = ["GET ", "POST ", "PUT ", "PATCH ", "DELETE ", "HEAD ", "OPTIONS "];

pub(super) fn is_path(before: &str, path: &str, after: &str) -> bool {
    match path.as_bytes() {
        [b'/', ..] => is_posix(before, path, after),
        [b'\\', ..] => is_unc(path),
        _ => is_on_drive(path),
    }
}

fn is_posix(before: &str, path: &str, after: &str) -> bool {
    let Some((top, rest)) = path[1..].split_once('/').filter(|(_, rest)| rest.contains(char::is_alphanumeric)) else {
        return false;
    };
    let is_link = ["href=\"", "src=\"", "]("].iter().any(|opening| before.ends_with(opening));
    let is_interpreter = (before.ends_with("#!") || before.ends_with("#! ")) && matches!(top, "bin" | "usr");
    if is_interpreter || (top == "dev" && DEVICES.contains(&rest)) || METHODS.iter().any(|verb| before.ends_with(verb))
    {
        return false;
    }
    if TOP_FOLDERS.contains(&top) || (top.len() == 1 && rest.starts_with("Users/")) {
        return true;
    }
    let is_version = top.strip_prefix('v').is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()));
    let is_folder = top.starts_with(char::is_alphabetic) && !top.contains([' ', '%', '$']);
    // The end of `base + "/lib/x.js"`, or the expression in `/ab/.test(text)`.
    let is_code = before.ends_with("+ \"") || before.ends_with("+ '") || after.starts_with('(');
    // `書類/old/a.md` is relative, although a path can follow such a word with no space.
    let is_relative = before.ends_with(|c: char| c == '@' || !c.is_ascii() && c.is_alphanumeric() && !is_particle(c));
    if is_link || is_version || is_code || is_relative || !is_folder || SITE_FOLDERS.contains(&top) {
        return false;
    }
    let is_page = [".html", ".htm", ".php", ".aspx"].iter().any(|ending| path.ends_with(ending));
    let has_id = rest.bytes().take_while(|&b| b != b'/').all(|b| b.is_ascii_digit());
    (has_extension(path) && !is_page) || rest.contains("/.") || (DOUBTFUL_FOLDERS.contains(&top) && !has_id)
}

/// `\\server\share`, where neither name is an escape such as `\n` or `\x00`.
fn is_unc(path: &str) -> bool {
    let mut names = path.split('\\').filter(|name| !name.is_empty());
    let (Some(server), Some(share)) = (names.next(), names.next()) else { return false };
    let is_name = |name: &str| {
        let is_code = name.strip_prefix(['x', 'u', 'U']).unwrap_or(name).bytes().all(|b| b.is_ascii_hexdigit());
        name.len() >= 2 && name.starts_with(char::is_alphanumeric) && !(is_code && name.contains(char::is_numeric))
    };
    // A UNC path starts with twice as many backslashes as separate its names, however often it was escaped.
    let opening = path.len() - path.trim_start_matches('\\').len();
    let is_parted_so = path.get(opening + server.len() + opening / 2..).is_some_and(|rest| rest.starts_with(share));
    is_parted_so
        && is_name(server)
        && is_name(share)
        && server.chars().all(|c| c.is_alphanumeric() || "._-$".contains(c))
}

/// Returns whether this is a path on a Windows drive. It must not match `"Plan B:\nwait"`, where the backslash starts
/// an escape.
fn is_on_drive(path: &str) -> bool {
    let names = path[2..].trim_start_matches(['/', '\\']);
    let first = names.split(['/', '\\']).next().unwrap_or("");
    if !names.starts_with(|c: char| c.is_alphanumeric() || "$._".contains(c)) || names.len() < 2 {
        return false;
    }
    let is_escape = |name: &str| name.starts_with(['n', 'r', 't', 'x', 'u', '0']) || name.len() == 1;
    let could_be_escapes =
        path[2..].trim_end_matches('\\').split('\\').skip(1).all(is_escape) && path[2..].starts_with('\\');
    !could_be_escapes || has_extension(path) || ["temp", "tmp", "test", "tools", "repos", "users"].contains(&first)
}

/// Returns whether `c` is hiragana, in which Japanese writes the particles between words.
pub(super) fn is_particle(c: char) -> bool {
    ('\u{3040}'..'\u{30a0}').contains(&c)
}

/// Whether the last name ends in a dot, a letter and a few more characters.
pub(super) fn has_extension(path: &str) -> bool {
    tail(path, 11).rsplit_once('.').is_some_and(|(_, extension)| {
        extension.starts_with(|c: char| c.is_ascii_alphabetic()) && extension.bytes().all(|b| b.is_ascii_alphanumeric())
    })
}
