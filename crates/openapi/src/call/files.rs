//! Gives each uploaded file a name and a media type.

use custody_redact::MARKER_OPENING;
use serde_json::Value;

use super::{
    file_types::{FileType, OCTETS},
    multipart::Part,
    percent::fits_header,
};
use crate::{
    ArgumentError, Effect,
    error::quoted,
    plan::Plan,
    uploads::{NAME_BYTES, NOT_IN_NAMES},
};

/// The names that the caller chose, by field.
pub(super) struct Names<'a> {
    argument: String,
    by_field: &'a Value,
}

impl<'a> Names<'a> {
    /// `arguments` must fit the input schema.
    pub fn of(plan: &Plan, effect: Effect, arguments: &'a Value) -> Result<Self, ArgumentError> {
        let argument = plan.file_names_argument();
        let names = Self { by_field: &arguments[&argument], argument };
        for field in names.by_field.as_object().into_iter().flat_map(|fields| fields.keys()) {
            let at = || quoted(&format!("{}.{field}", names.argument));
            for name in names.of_field(field) {
                if effect == Effect::Write && name.contains(MARKER_OPENING) {
                    return Err(ArgumentError::Marker { at: at() });
                }
                if !is_file_name(name) {
                    let rule = "must be a file's name of 1 to 255 bytes, with no control character or any of /\\\":;%";
                    return Err(ArgumentError::invalid(at(), rule));
                }
            }
        }
        Ok(names)
    }

    /// Returns the names in the order of the field's files. There may be fewer names than files, or more.
    pub fn of_field(&self, field: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let given = &self.by_field[field];
        given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice).iter().filter_map(Value::as_str)
    }
}

fn is_file_name(name: &str) -> bool {
    let is_only_dots = name.chars().all(|letter| letter == '.' || letter.is_whitespace());
    !is_only_dots && name.len() <= NAME_BYTES && fits_header(name) && !name.contains(NOT_IN_NAMES)
}

/// A field that takes files, as the document describes it.
pub(super) struct Field<'a> {
    pub name: &'a str,
    pub media: Option<&'a str>,
    /// Whether `media` is only the first of several that the document allows.
    pub has_choice: bool,
}

impl Field<'_> {
    /// `number` tells apart the files of a field that has several.
    pub fn part(&self, bytes: Vec<u8>, chosen: Option<&str>, number: Option<usize>) -> Part {
        let stated = self.media.filter(|media| !media.eq_ignore_ascii_case(OCTETS));
        let fixed = stated.filter(|_| !self.has_choice);
        let sniffed = FileType::of_bytes(&bytes);
        let found = chosen.and_then(FileType::of_name).or(sniffed);
        let media = fixed.or(found.map(|it| it.media)).or(stated).unwrap_or(OCTETS);
        let certain = sniffed.filter(|it| !it.is_container());
        let kind = certain.or_else(|| FileType::of_media(media)).or(sniffed);
        let file_name = chosen.map_or_else(|| self.default_name(kind, number), String::from);
        Part { name: self.name.into(), content_type: Some(media.into()), file_name: Some(file_name), bytes }
    }

    fn default_name(&self, kind: Option<FileType>, number: Option<usize>) -> String {
        let extension = kind.map(|it| format!(".{}", it.extension)).unwrap_or_default();
        let name = self.name.strip_suffix(&extension).unwrap_or(self.name);
        let plain = |letter: char| if letter.is_alphanumeric() || matches!(letter, '-' | '.') { letter } else { '_' };
        let stem: String = name.chars().take(48).map(plain).collect();
        let stem = Some(stem.trim_matches(['_', '.'])).filter(|stem| !stem.is_empty()).unwrap_or("file");
        let number = number.map(|number| format!("-{number}")).unwrap_or_default();
        format!("{stem}{number}{extension}")
    }
}
