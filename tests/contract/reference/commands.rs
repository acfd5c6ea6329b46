use std::fmt::Write;

use clap::{Arg, Command};
use custody_tests::Result;

use super::{cell, expect_page};

fn row(argument: &Arg) -> Option<String> {
    let mut said = argument
        .get_long_help()
        .or(argument.get_help())
        .map(|help| format!("{}.", help.to_string().replace("\n\n", " ").trim_end_matches('.')))
        .unwrap_or_default();
    let code = |words: Vec<String>| Vec::from_iter(words.iter().map(|word| format!("`{word}`"))).join(", ");
    if argument.get_action().takes_values() {
        let values = Vec::from_iter(argument.get_possible_values().iter().map(|value| value.get_name().to_owned()));
        if !values.is_empty() && !argument.is_hide_possible_values_set() {
            said += &format!(" One of {}.", code(values));
        }
        let defaults =
            Vec::from_iter(argument.get_default_values().iter().map(|value| value.to_string_lossy().into_owned()));
        if !defaults.is_empty() {
            said += &format!(" Default: {}.", code(defaults));
        }
    }
    (!said.is_empty() || !argument.is_positional())
        .then(|| format!("| `{}` | {} |\n", cell(&argument.to_string()), cell(&said)))
}

/// Writes a command's section of the page. `inherited` are the options that a parent command has described.
fn describe(page: &mut String, command: &Command, path: &str, inherited: &[&str]) -> Result<()> {
    let own = command.get_arguments().filter(|one| !one.is_hide_set() && !inherited.contains(&one.get_id().as_str()));
    let own = Vec::from_iter(own);
    let positionals = String::from_iter(command.get_positionals().map(|one| format!(" {one}")));
    let level = "#".repeat(path.split(' ').count().clamp(2, 3));
    write!(page, "{level} `{path}{positionals}`\n\n")?;
    if let Some(about) = command.get_about() {
        write!(page, "{}.\n\n", about.to_string().trim_end_matches('.'))?;
    }
    let rows = String::from_iter(own.iter().copied().filter_map(row));
    if !rows.is_empty() {
        write!(page, "| Argument | |\n|---|---|\n{rows}\n")?;
    }
    let inherited = Vec::from_iter(
        inherited.iter().copied().chain(own.iter().filter(|one| one.is_global_set()).map(|one| one.get_id().as_str())),
    );
    for below in command.get_subcommands().filter(|below| !below.is_hide_set() && below.get_name() != "help") {
        describe(page, below, &format!("{path} {}", below.get_name()), &inherited)?;
    }
    Ok(())
}

#[test]
fn the_command_reference_is_the_commands_own_help() -> Result<()> {
    let mut command = custody_cli::definition();
    command.build();
    let mut page = "# Commands\n\nA command also takes the options of those above it. [The command line](../cli.md) is the guide.\n\n".to_owned();
    describe(&mut page, &command, "custody", &["help"])?;
    expect_page("commands", &page)
}
