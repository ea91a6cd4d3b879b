//! The operator's limits and prices for a local bridge.

use anyhow::Result;
use bridge_leases::Prices;
use bridge_wire::lease::Limits;
use clap::Args;

use crate::cli::values;

#[derive(Args)]
pub struct Settings {
    /// How many leases may have a sandbox at once
    #[arg(long, value_name = "N", env = "MAX_LEASES", default_value_t = Limits::default().max_leases)]
    max_leases: u32,
    /// How long a lease that nobody holds may sit idle [default: 24h]
    #[arg(long, value_name = "TIME", env = "MAX_IDLE", value_parser = values::millis)]
    max_idle: Option<u64>,
    /// How long a run's lease lasts without a renewal [default: 15m]
    #[arg(long, value_name = "TIME", env = "LEASE_HOLD", value_parser = values::millis)]
    lease_hold: Option<u64>,
    /// How long a lease may live in all, held or not [default: no limit]
    #[arg(long, value_name = "TIME", env = "MAX_LIFETIME", value_parser = values::millis)]
    max_lifetime: Option<u64>,
    /// Refuse a request to sleep once this many leases are asleep [default: 500]
    #[arg(long, value_name = "N", env = "MAX_SLEEPERS")]
    max_sleepers: Option<u32>,
    /// How long a lease may sleep before it ends [default: 14d]
    #[arg(long, value_name = "TIME", env = "MAX_SLEEP", value_parser = values::millis)]
    max_sleep: Option<u64>,
    /// Refuse new leases once the day's estimated cost, in US dollars, is this much [default: no limit]
    #[arg(long, value_name = "USD", env = DAILY_COST, value_parser = values::nano_usd)]
    max_daily_cost_usd: Option<u64>,
    /// The most that the history of one lease may take, in MiB [default: 2048]
    #[arg(long, value_name = "N", env = HISTORY, value_parser = mebibytes)]
    max_history_mib: Option<u64>,
    /// Prices to use in place of Cloudflare's, such as {"cpuSecond": 0.00002}
    #[arg(long, value_name = "JSON", env = PRICES, value_parser = Prices::parse)]
    prices: Option<Prices>,
}

pub const DAILY_COST: &str = "MAX_DAILY_COST_USD";
pub const HISTORY: &str = "MAX_HISTORY_MIB";
pub const PRICES: &str = "PRICES";
const NO_LIMIT: u32 = u32::MAX;

impl Settings {
    /// Sleepers have only the limits that were given.
    pub fn parts(self) -> (Limits, Prices) {
        let usual = Limits::default();
        let limits = Limits {
            max_leases: self.max_leases,
            max_idle_ms: self.max_idle.unwrap_or(usual.max_idle_ms),
            hold_ms: self.lease_hold.unwrap_or(usual.hold_ms),
            max_lifetime_ms: self.max_lifetime,
            max_sleepers: self.max_sleepers.unwrap_or(NO_LIMIT),
            max_sleep_ms: self.max_sleep,
            max_daily_nano_usd: self.max_daily_cost_usd,
            max_history_bytes: self.max_history_mib.unwrap_or(usual.max_history_bytes),
        };
        (limits, self.prices.unwrap_or_default())
    }
}

/// A bridge that serves others has the usual limits on sleepers, where it was given none.
pub fn for_others(given: Limits) -> Limits {
    let usual = Limits::default();
    Limits {
        max_sleepers: if given.max_sleepers == NO_LIMIT {
            usual.max_sleepers
        } else {
            given.max_sleepers
        },
        max_sleep_ms: given.max_sleep_ms.or(usual.max_sleep_ms),
        ..given
    }
}

/// For a bridge that serves one command, which takes only the variables that are about money and storage.
pub fn for_one_command() -> Result<(Limits, Prices)> {
    let limits = Limits {
        max_daily_nano_usd: variable(DAILY_COST, values::nano_usd)?,
        max_history_bytes: variable(HISTORY, mebibytes)?
            .unwrap_or(Limits::default().max_history_bytes),
        max_sleepers: NO_LIMIT,
        max_sleep_ms: None,
        ..Limits::default()
    };
    Ok((limits, variable(PRICES, Prices::parse)?.unwrap_or_default()))
}

/// As bytes.
fn mebibytes(text: &str) -> Result<u64, String> {
    let count = text.trim().parse::<u32>().ok().filter(|count| *count > 0);
    count.map(|count| u64::from(count) << 20).ok_or_else(|| "give a whole number above zero".into())
}

fn variable<T>(name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty());
    let value = text.map(|text| parse(&text)).transpose();
    value.map_err(|why| anyhow::anyhow!("the variable {name} is not valid: {why}"))
}
