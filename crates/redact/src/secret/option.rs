//! Passwords given to a command by a short option, whose meaning depends on the program.

use std::ops::Range;

use memchr::memchr_iter;

use super::{MAX_REREAD, extent, value};
use crate::{Finding, Kind};

/// Each option, whether a space can follow it, and the programs whose password it gives.
const OPTIONS: [(&str, bool, &[&str]); 7] = [
    ("-p", false, &["mysql", "mysqldump", "mysqladmin", "mariadb", "mariadb-dump", "7z", "7za", "rar", "unrar"]),
    (
        "-p",
        true,
        &["mongo", "mongosh", "mongodump", "mongorestore", "mongoexport", "mongoimport", "cqlsh", "cypher-shell"],
    ),
    ("-p", true, &["docker login", "podman login", "registry login", "az login", "oc login", "cf login"]),
    ("-P", true, &["sqlcmd", "bcp", "zip", "unzip", "ipmitool", "mosquitto_pub", "mosquitto_sub"]),
    ("-w", true, &["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami", "add-generic-password"]),
    ("-a", true, &["redis-cli", "valkey-cli"]),
    ("-N", true, &["ssh-keygen"]),
];

pub(super) fn scan(text: &str, found: &mut Vec<Finding>) {
    let mut read = 0;
    let spaces = memchr_iter(b'-', text.as_bytes()).filter(|&dash| text[..dash].ends_with(' ')).map(|dash| dash - 1);
    for space in spaces {
        if space >= read
            && let Some(secret) = OPTIONS.iter().find_map(|option| password(text, space, option))
        {
            read = secret.end;
            found.push(Finding::new(secret, Kind::Secret));
        }
    }
}

fn password(text: &str, space: usize, &(option, spaced, programs): &(&str, bool, &[&str])) -> Option<Range<usize>> {
    let rest = text[space + 1..].strip_prefix(option)?;
    let command = command_before(text, space);
    programs.iter().any(|program| runs(command, program)).then_some(())?;
    let rest = rest.strip_prefix(' ').filter(|_| spaced).unwrap_or(rest);
    let near = &rest[..rest.floor_char_boundary(MAX_REREAD)];
    let (opening, password) = match extent::quoted(near) {
        Some(quoted) if quoted.closed && !quoted.content.starts_with(extent::AFTER_STRING) => {
            (quoted.opening, quoted.content)
        }
        _ if rest.starts_with(['-', '[', '<']) => return None,
        _ => (0, extent::bare(near, ";&|")),
    };
    let start = text.len() - rest.len() + opening;
    // A manual says `-P password`.
    let is_value = password.len() >= 4 && !value::is_placeholder(password) && !super::message::is_known(password);
    is_value.then_some(start..start + password.len())
}

/// Returns the command that ends at `at`, over lines that end in a backslash.
fn command_before(text: &str, at: usize) -> &str {
    let near = &text[text.ceil_char_boundary(at.saturating_sub(MAX_REREAD))..at];
    // A secret could have held the end of a command, so its marker ends one too.
    let near = near.rsplit("[REDACTED:secret]").next().unwrap_or(near);
    let mut ends = near.rmatch_indices(['\n', ';', '|', '&']);
    let end = ends.find(|&(at, _)| !near[..at].trim_end_matches('\r').ends_with('\\'));
    end.map_or(near, |(at, _)| &near[at + 1..])
}

fn runs(command: &str, program: &str) -> bool {
    command.match_indices(program).any(|(at, _)| {
        let (before, after) = (&command[..at], &command[at + program.len()..]);
        (before.is_empty() || before.ends_with([' ', '\t', '/', '`', '"', '\'', '(']))
            && (after.is_empty() || after.starts_with(' '))
    })
}
