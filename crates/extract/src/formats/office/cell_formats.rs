//! Shows a cell's number as its format does, so that 0.15 reads as 15% and 46023 as a date.

use std::collections::HashMap;

use ssfmt::{DateSystem, FormatOptions, NumberFormat, format_code_from_id};

use crate::{
    Failure,
    formats::package::{Node, Package, attribute, number},
};

const DAY_MILLISECONDS: f64 = 86_400_000.0;

#[derive(Default)]
pub struct CellFormats {
    /// The id of each style's format.
    styles: Vec<u32>,
    formats: HashMap<u32, Option<NumberFormat>>,
    options: FormatOptions,
}

impl CellFormats {
    pub fn read(package: &Package, part: Option<&str>, counts_from_1904: bool) -> Result<Self, Failure> {
        let date_system = if counts_from_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
        let mut found = Self { options: FormatOptions { date_system, ..Default::default() }, ..Default::default() };
        let Some(part) = part else { return Ok(found) };
        let (mut codes, mut in_cell_styles) = (HashMap::<u32, String>::new(), false);
        package.scan(part, |node| match node {
            // A conditional format comes after the styles, and may use an id again.
            Node::Open(b"numFmt", tag) if found.styles.is_empty() => {
                codes.extend(number(tag, b"numFmtId").zip(attribute(tag, b"formatCode")));
            }
            Node::Open(b"cellXfs", _) => in_cell_styles = true,
            Node::Close(b"cellXfs") => in_cell_styles = false,
            Node::Open(b"xf", tag) if in_cell_styles => found.styles.push(number(tag, b"numFmtId").unwrap_or(0)),
            _ => {}
        })?;
        for &id in &found.styles {
            found.formats.entry(id).or_insert_with(|| {
                let code = codes.get(&id).map(String::as_str).or_else(|| built_in(id))?;
                NumberFormat::parse(code).ok().filter(|_| code != "@" && !code.eq_ignore_ascii_case("general"))
            });
        }
        Ok(found)
    }

    pub fn show(&self, value: f64, style: usize) -> String {
        let format = self.styles.get(style).and_then(|id| self.formats.get(id)?.as_ref());
        // Excel keeps 15 digits. A narrow column shows fewer, but people search for the whole of an order's number.
        let general = || format!("{value:.14e}").parse().unwrap_or(value).to_string();
        let shown = format.and_then(|format| format.try_format(nudged(value, format), &self.options).ok());
        shown.filter(|shown| shown.contains(char::is_alphanumeric)).unwrap_or_else(general)
    }
}

/// Moves a value to where the library rounds it as Excel does.
fn nudged(value: f64, format: &NumberFormat) -> f64 {
    if format.is_date_format() {
        // To the millisecond, so that a hair before midnight is the next day.
        return (value * DAY_MILLISECONDS).round() / DAY_MILLISECONDS;
    }
    // The library cuts off a whole number that a format shows in thousands or millions, and rounds any other. Excel also
    // rounds 1.005 up, although the nearest binary number is a little less.
    if value.abs() < 1e14 { value * (1.0 + 2.0 * f64::EPSILON) } else { value }
}

/// Where the reader's country decides how a date is spelled, this gives the form that is the same everywhere.
fn built_in(id: u32) -> Option<&'static str> {
    match id {
        14 | 27..=31 | 36 | 50..=58 => Some("yyyy-mm-dd"),
        22 => Some("yyyy-mm-dd hh:mm"),
        32..=35 => Some("h:mm:ss"),
        _ => format_code_from_id(id),
    }
}
