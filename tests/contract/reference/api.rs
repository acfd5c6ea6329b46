use std::{collections::BTreeMap, fmt::Write};

use custody_tests::{
    Result,
    protos::{USER_ROLES, roles},
};
use prost_reflect::{
    DescriptorPool, EnumDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, MethodDescriptor,
};

use super::{cell, expect_page};

/// The comment before the element at `path`.
fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let locations = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let found = locations.filter(|location| location.path == path).map(|location| location.leading_comments());
    let lines = found.flat_map(str::lines).map(|line| line.strip_prefix(' ').unwrap_or(line));
    let line = |line: &str| match line.strip_prefix("  ") {
        Some(item) if !item.starts_with(' ') => format!("- {item}\n"),
        _ if line == "Errors:" => format!("{line}\n\n"),
        _ => format!("{line}\n"),
    };
    String::from_iter(lines.map(line)).replace('<', "\\<")
}

/// `custody.sandbox_snapshot.v1` is on the page `sandbox-snapshot`.
fn page_of(package: &str) -> String {
    package.split('.').nth(1).unwrap_or_default().replace('_', "-")
}

/// Returns the roles outside the fleet that may call the RPC.
fn callers(method: &MethodDescriptor) -> Vec<&'static str> {
    let admitted = roles(&method.options(), "admits");
    USER_ROLES.into_iter().filter(|role| admitted.iter().any(|name| name == role)).collect()
}

/// The types that the public RPCs lead to, by their full names.
#[derive(Default)]
struct Types {
    messages: BTreeMap<String, MessageDescriptor>,
    enums: BTreeMap<String, EnumDescriptor>,
}

impl Types {
    fn add(&mut self, kind: Kind) {
        match kind {
            Kind::Message(one) if self.messages.insert(one.full_name().into(), one.clone()).is_none() => {
                one.fields().for_each(|field| self.add(field.kind()));
            }
            Kind::Enum(one) => _ = self.enums.insert(one.full_name().into(), one),
            _ => {}
        }
    }
}

fn type_name(kind: &Kind, package: &str) -> String {
    let (home, name) = match kind {
        Kind::Message(one) if one.is_map_entry() => {
            let [key, value] =
                [one.map_entry_key_field(), one.map_entry_value_field()].map(|part| type_name(&part.kind(), package));
            return format!("map of {key} to {value}");
        }
        Kind::Message(one) => (one.package_name(), one.name()),
        Kind::Enum(one) => (one.package_name(), one.name()),
        scalar => return format!("{scalar:?}"),
    };
    match home {
        _ if !home.starts_with("custody.") => format!("{home}.{name}"),
        _ if home == package => format!("[{name}](#{})", name.to_lowercase()),
        _ => format!("[{name}]({}.md#{})", page_of(home), name.to_lowercase()),
    }
}

fn field_row(field: &FieldDescriptor) -> String {
    let message = field.parent_message();
    let is_optional = field.field_descriptor_proto().proto3_optional();
    let form = match field.containing_oneof() {
        _ if is_optional => "optional ".to_owned(),
        Some(choice) => format!("one of `{}`: ", choice.name()),
        None => if field.is_list() { "repeated " } else { "" }.to_owned(),
    };
    let said = cell(&comment(&field.parent_file(), field.path()));
    format!("| `{}` | {form}{} | {said} |\n", field.name(), type_name(&field.kind(), message.package_name()))
}

fn fields(message: &MessageDescriptor) -> String {
    let rows = String::from_iter(message.fields().map(|field| field_row(&field)));
    if rows.is_empty() {
        "It has no fields.\n".to_owned()
    } else {
        format!("| Field | Type | |\n|---|---|---|\n{rows}")
    }
}

fn values(one: &EnumDescriptor, prefix: &str) -> String {
    let rows = one.values().filter(|value| value.number() != 0).map(|value| {
        format!(
            "| `{}` | {} |\n",
            value.name().trim_start_matches(prefix),
            cell(&comment(&one.parent_file(), value.path()))
        )
    });
    format!("{}\n| Value | |\n|---|---|\n{}", comment(&one.parent_file(), one.path()), String::from_iter(rows))
}

#[test]
fn the_api_reference_is_the_protos_own_comments() -> Result<()> {
    let pool = DescriptorPool::decode(custody_proto::PUBLIC_DESCRIPTORS)?;
    let mut pages = BTreeMap::<String, String>::new();
    let mut types = Types::default();
    let mut services = Vec::from_iter(pool.services());
    services.sort_by_key(|service| service.full_name().to_owned());
    for service in services {
        let file = service.parent_file();
        let package = service.package_name();
        let page = pages
            .entry(package.into())
            .or_insert_with(|| format!("# `{package}`\n\nSee also [the error reasons](errors.md).\n"));
        write!(page, "\n## {}\n\n{}", service.name(), comment(&file, service.path()))?;
        for method in service.methods() {
            write!(
                page,
                "\n### `{}`\n\n{}\nRoles: {}.\n",
                method.name(),
                comment(&file, method.path()),
                callers(&method).join(", ")
            )?;
            let sides = [
                ("Request", method.input(), method.is_client_streaming()),
                ("Response", method.output(), method.is_server_streaming()),
            ];
            for (side, message, streams) in sides {
                write!(page, "\n{side}{}:\n\n{}", if streams { "s, streamed" } else { "" }, fields(&message))?;
                message.fields().for_each(|field| types.add(field.kind()));
            }
        }
    }
    for (package, page) in &mut pages {
        *page += "\n## Types\n";
        for one in types.messages.values().filter(|one| one.package_name() == package && !one.is_map_entry()) {
            write!(page, "\n### {}\n\n{}\n{}", one.name(), comment(&one.parent_file(), one.path()), fields(one))?;
        }
        for one in types.enums.values().filter(|one| one.package_name() == package) {
            write!(page, "\n### {}\n\n{}", one.name(), values(one, ""))?;
        }
        expect_page(&page_of(package), page)?;
    }
    let reasons = pool.get_enum_by_name("custody.common.v1.ErrorReason").expect("the catalogue");
    expect_page("errors", &format!("# Error reasons\n\n{}", values(&reasons, "ERROR_REASON_")))
}
