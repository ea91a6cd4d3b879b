//! Messages about what sandboxes cost. Money is in billionths of a US dollar, and is an estimate of
//! Cloudflare's bill on every bridge.

use serde::{Deserialize, Serialize};

pub const NANO_PER_USD: f64 = 1e9;

/// Dollars in the nearest whole billionths. Less than nothing is nothing.
pub fn from_usd(usd: f64) -> u64 {
    (usd * NANO_PER_USD).round() as u64
}

pub fn to_usd(nano_usd: u64) -> f64 {
    nano_usd as f64 / NANO_PER_USD
}

/// An amount for a person, with enough places to tell a short run from none.
pub fn dollars(nano_usd: u64) -> String {
    let places = if nano_usd < 10_000_000 { 6 } else { 4 };
    let text = format!("${:.places$}", to_usd(nano_usd));
    text[..text.trim_end_matches('0').len().max(text.len() - places + 2)].into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Totals {
    /// How many times a sandbox was started.
    pub boots: u64,
    pub running_ms: u64,
    /// As the sandboxes report it, and at most what their sizes allow.
    pub cpu_ms: u64,
    pub nano_usd: u64,
    /// The size of the history that was stored, times how long it was.
    #[serde(default)]
    pub history_kib_seconds: u64,
}

impl std::ops::Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

/// Never below zero.
impl std::ops::Sub for Totals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}

impl Totals {
    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            boots: with(self.boots, other.boots),
            running_ms: with(self.running_ms, other.running_ms),
            cpu_ms: with(self.cpu_ms, other.cpu_ms),
            nano_usd: with(self.nano_usd, other.nano_usd),
            history_kib_seconds: with(self.history_kib_seconds, other.history_kib_seconds),
        }
    }
}

/// What one lease has cost so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    pub total: Totals,
    /// The part of that since a run last took the lease up.
    pub latest_run: Totals,
    pub budget: Option<Budget>,
}

/// A budget is charged as if every CPU were busy, since only the sandbox could say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub nano_usd: u64,
    pub charged_nano_usd: u64,
    /// When 80% will have been charged, if the sandbox runs on; none once it has been.
    pub warns_at: Option<u64>,
}

/// What the rows of a [`Report`] are, as the query's `by`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Grouping {
    #[default]
    Day,
    Agent,
    Environment,
    Issue,
}

/// The reply to `GET /usage?since=TIME&by=GROUPING`. Sandboxes that still run are in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The start of the first day, in UTC, that it covers.
    pub since: u64,
    /// Days in their order, and anything else with the dearest first.
    pub rows: Vec<Row>,
    pub total: Totals,
    /// The date of the bridge's table of prices, as `2026-12-01`.
    pub prices_dated: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Row {
    /// A day as `2026-12-26`, or an id. None for the leases that named none.
    pub name: Option<String>,
    pub totals: Totals,
}
