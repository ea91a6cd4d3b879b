//! A report of usage as a table, as JSON and as CSV.

use anyhow::Result;
use bridge_wire::usage::{dollars, to_usd};
use host_harness::words::span;
use host_harness::{Grouping, UsageReport, UsageTotals};
use host_worker::shapes::{self, timestamp};
use serde_json::{Value, json};

use crate::cli::print;

/// How many characters wide the dearest row's bar is.
const BAR: u64 = 24;

pub fn caveat(report: &UsageReport) -> String {
    let since = timestamp(report.since);
    let dated = print::harmless(&report.prices_dated);
    let day = since.split('T').next().unwrap_or_default();
    format!("Since {day} (UTC). The cost is an estimate, at Cloudflare's prices of {dated}.")
}

pub fn print_table(report: &UsageReport, heading: &str) -> Result<()> {
    let dearest = report.rows.iter().map(|row| row.totals.nano_usd).max().unwrap_or(0).max(1);
    let line = |name: &str, totals: &UsageTotals, bar: u64| {
        let UsageTotals { boots, running_ms, cpu_ms, nano_usd, history_kib_seconds } = *totals;
        let bar = "█".repeat(bar as usize);
        [
            name.into(),
            boots.to_string(),
            time(running_ms),
            time(cpu_ms),
            format!("{:.1}", history_kib_seconds as f64 / 1024.0 / 3600.0),
            dollars(nano_usd),
            bar,
        ]
    };
    let rows = report.rows.iter().map(|row| {
        let bar = row.totals.nano_usd.saturating_mul(BAR).div_ceil(dearest);
        line(row.name.as_deref().unwrap_or("(none)"), &row.totals, bar)
    });
    print::table(
        [&heading.to_uppercase(), "BOOTS", "RUNNING", "CPU", "HISTORY MiB·h", "COST", ""],
        rows.chain([line("total", &report.total, 0)]),
    )
}

/// In hours at most, as time is billed.
fn time(ms: u64) -> String {
    match ms {
        ..60_000 => format!("{:.1}s", ms as f64 / 1000.0),
        60_000..3_600_000 => span(ms),
        _ => format!("{}h {}m", ms / 3_600_000, ms / 60_000 % 60),
    }
}

pub fn json(report: &UsageReport, by: &str) -> Value {
    let rows = report.rows.iter().map(|row| {
        let mut shown = shapes::totals(&row.totals);
        shown["name"] = json!(row.name);
        shown
    });
    json!({
        "since": timestamp(report.since),
        "by": by,
        "rows": rows.collect::<Value>(),
        "total": shapes::totals(&report.total),
        "estimate": true,
        "pricesDated": report.prices_dated,
    })
}

/// It has no total, which a sum of a column would count twice.
pub fn csv(report: &UsageReport, by: Grouping, heading: &str) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([heading, "boots", "runningMs", "cpuMs", "estimatedCostUsd"])?;
    for row in &report.rows {
        let UsageTotals { boots, running_ms, cpu_ms, nano_usd, .. } = row.totals;
        let name = row.name.as_deref().unwrap_or_default();
        let is_day = by == Grouping::Day && name.parse::<jiff::civil::Date>().is_ok();
        writer.write_record([
            if is_day { name.into() } else { as_text(name) },
            boots.to_string(),
            running_ms.to_string(),
            cpu_ms.to_string(),
            format!("{:.9}", to_usd(nano_usd)),
        ])?;
    }
    Ok(writer.into_inner()?)
}

/// Puts `'` before a name that a spreadsheet would take for a formula, a number or a date.
fn as_text(name: &str) -> String {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    // Where the list separator is `;`, a cell begins after each.
    let name = print::harmless(name).replace(';', ";'");
    let lower = name.to_lowercase();
    let letters: String = lower.chars().filter(|c| c.is_alphabetic()).collect();
    let is_month = letters.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(&letters));
    let is_value = lower.contains(|c: char| c.is_ascii_digit())
        && (is_month || ["", "e", "am", "pm"].contains(&&*letters));
    let is_formula = name.starts_with(|c: char| !c.is_alphanumeric());
    if is_formula || is_value || ["true", "false"].contains(&&*lower) {
        format!("'{name}")
    } else {
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_a_spreadsheet_would_change_is_marked_as_text() {
        for name in
            ["=1+1", "+a", "-a", "@a", " =a", "007", "1e5", "1-2", "MAR-1", "sept 2", "TRUE"]
        {
            assert_eq!(as_text(name), format!("'{name}"));
        }
        for name in ["", "coder", "ENG-12", "may", "0f8fad5b-d9cb-469f-a165-70867728950e", "工程"]
        {
            assert_eq!(as_text(name), name);
        }
        assert_eq!(["a;=1", "\t=1"].map(as_text), ["a;'=1", "'?=1"]);
    }
}
