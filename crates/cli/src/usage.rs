//! `custody usage`.

use anyhow::Result;
use chrono::{Days, NaiveDate, Utc};
use clap::Args;
use custody_client::proto::journal::v1 as pb;
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{
    output::{self, Output, one_line},
    target::Target,
};

const COLUMNS: [&str; 8] = [
    "display_name",
    "active_days",
    "conversations",
    "inputs",
    "completion_ratio",
    "model_calls",
    "input_tokens",
    "output_tokens",
];

#[derive(Args)]
pub struct Usage {
    /// The first day, in UTC, such as 2025-03-04 [default: 29 days before the last]
    #[arg(long, value_name = "DAY", value_parser = day)]
    since: Option<NaiveDate>,
    /// The last day [default: today]
    #[arg(long, value_name = "DAY", value_parser = day)]
    until: Option<NaiveDate>,
    /// Print CSV, in which a spreadsheet takes every name as text
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Usage {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let last = self.until.unwrap_or_else(|| Utc::now().date_naive());
        let first = self.since.or(last.checked_sub_days(Days::new(29))).unwrap_or(last);
        let usages = target.member()?.list_usage(&first.to_string(), &last.to_string());
        if !self.csv {
            return output.list(&COLUMNS, usages, record).await;
        }
        output::raw(&csv(&usages.map_ok(|usage| record(&usage)).try_collect::<Vec<_>>().await?)?)
    }
}

fn day(text: &str) -> Result<NaiveDate, &'static str> {
    text.parse().map_err(|_| "write it as year, month and day, like 2025-03-04")
}

fn record(usage: &pb::Usage) -> Value {
    json!({
        "display_name": usage.display_name,
        "active_days": usage.active_day_count,
        "conversations": usage.conversation_count,
        "inputs": usage.input_count,
        "completion_ratio": usage.completion_ratio,
        "model_calls": usage.model_call_count,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
    })
}

fn csv(records: &[Value]) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for record in records {
        writer.write_record(
            COLUMNS.map(|column| record[column].as_str().map_or_else(|| record[column].to_string(), as_text)),
        )?;
    }
    Ok(writer.into_inner()?)
}

/// Makes a name safe for a CSV file. A spreadsheet reads a cell that starts with anything but a letter as a formula, a
/// number or a date, unless an apostrophe comes first. Some split cells at semicolons, so each part of the name is
/// guarded.
fn as_text(name: &str) -> String {
    let guarded = one_line(name)
        .split(';')
        .map(|cell| match cell.trim_start().chars().next() {
            Some(first) if !first.is_alphabetic() => format!("'{cell}"),
            _ => cell.to_owned(),
        })
        .collect::<Vec<_>>();
    guarded.join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text() {
        let names = ["=1+1", " @SUM(A1)", "＝1", "-2", "007", "a;=1", "Kim; Lee", "李", ""];
        assert_eq!(names.map(as_text), ["'=1+1", "' @SUM(A1)", "'＝1", "'-2", "'007", "a;'=1", "Kim; Lee", "李", ""]);
    }
}
