//! What a bridge's usage book holds, and how it is read.
//!
//! A book has entries and days. An entry is sent again as it grows, and the book adds only what is
//! new in it to its day's row, so nothing is counted twice. A row is the sum for one day, company,
//! environment, agent and issue.

use bridge_wire::ids::LeaseId;
use bridge_wire::lease::Owner;
use bridge_wire::usage::{Grouping, Report, Row, Totals};
use serde::{Deserialize, Serialize};

use crate::policy::Policy;
use crate::response::{Dialect, Response};

pub const DAY_MS: u64 = 24 * 3_600_000;
/// How many days a book keeps its entries. A machine never sends one that is older.
pub const KEPT_ENTRY_DAYS: u32 = 7;
/// How many days a book keeps its rows.
pub const KEPT_DAYS: u32 = 400;
/// How many rows a day may have. Beyond that, usage goes to the day's row that names nobody.
pub const MOST_ROWS_A_DAY: usize = 2000;
/// How many rows a report has. The cheapest of any more are summed as one.
pub const MOST_REPORTED: usize = 1000;

/// One boot of a sandbox, or the part of one that falls in one day and is one owner's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(rename = "UsageEntry"))]
pub struct Entry {
    /// No other entry has it.
    pub key: String,
    pub lease: LeaseId,
    pub owner: Owner,
    pub instance_type: String,
    /// Days since the Unix epoch, in UTC.
    pub day: u32,
    pub started_at: u64,
    /// Each only ever grows. Messages can overtake each other, so a book keeps the greater.
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(rename = "UsageQuery"))]
pub struct Query {
    pub first_day: u32,
    pub by: Grouping,
}

pub fn day_of(time: u64) -> u32 {
    u32::try_from(time / DAY_MS).unwrap_or(u32::MAX)
}

/// `rows` has a sum for each agent, environment or issue, in any order. For [`Grouping::Day`] their
/// names are the days' numbers.
pub fn report(policy: &Policy, query: Query, rows: Vec<Row>) -> Response {
    let whole = Whole { rows: rows.len(), totals: sum(&rows) };
    report_dearest(policy, query, rows, whole)
}

/// How many rows there are in all, and their sum.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Whole {
    pub rows: usize,
    pub totals: Totals,
}

/// The same for a bridge with little memory, whose `rows` are only the [`MOST_REPORTED`] dearest.
pub fn report_dearest(policy: &Policy, query: Query, mut rows: Vec<Row>, whole: Whole) -> Response {
    let prices_dated = match &policy.prices {
        Ok(prices) => prices.dated.clone(),
        Err(error) => return Response::refusal(error.clone(), Dialect::Current),
    };
    if query.by == Grouping::Day {
        rows.iter_mut().for_each(|row| row.name = row.name.as_deref().and_then(date_of));
        rows.sort_by(|a, b| a.name.cmp(&b.name));
    } else {
        rows.sort_by(|a, b| (b.totals.nano_usd, &a.name).cmp(&(a.totals.nano_usd, &b.name)));
    }
    if whole.rows > MOST_REPORTED {
        rows.truncate(MOST_REPORTED - 1);
        let name = Some(format!("({} others)", whole.rows - rows.len()));
        rows.push(Row { name, totals: whole.totals - sum(&rows) });
    }
    let since = u64::from(query.first_day) * DAY_MS;
    Response::ok(&Report { since, total: whole.totals, rows, prices_dated })
}

fn sum(rows: &[Row]) -> Totals {
    rows.iter().fold(Totals::default(), |sum, row| sum + row.totals)
}

fn date_of(day: &str) -> Option<String> {
    let since_epoch =
        std::time::Duration::from_millis(u64::from(day.parse::<u16>().ok()?) * DAY_MS);
    let time = humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + since_epoch).to_string();
    Some(time.split_once('T')?.0.into())
}
