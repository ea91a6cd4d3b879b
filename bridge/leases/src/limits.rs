//! The operator's settings, read from a bridge's variables.

use bridge_wire::duration;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::Limits;
use bridge_wire::usage::from_usd;
use serde_json::{Map, Value};

use crate::prices::Prices;

pub type Variables = Map<String, Value>;

pub const VARIABLES: [&str; 9] = [
    "MAX_LEASES",
    "MAX_IDLE",
    "LEASE_HOLD",
    "MAX_LIFETIME",
    "MAX_SLEEPERS",
    "MAX_SLEEP",
    "MAX_DAILY_COST_USD",
    "MAX_HISTORY_MIB",
    "PRICES",
];

/// The billionths of a dollar in an amount such as `2.50` or `$10`. None unless it is above zero.
pub fn parse_usd(text: &str) -> Option<u64> {
    let usd: f64 = text.trim().trim_start_matches('$').parse().ok()?;
    Some(from_usd(usd)).filter(|nano| *nano > 0 && usd <= 1e6)
}

fn text_of(variables: &Variables, name: &str) -> Option<String> {
    match variables.get(name)? {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

fn refusal(name: &str, problem: String) -> ErrorBody {
    ErrorBody::new(ErrorCode::InternalError, format!("the bridge's variable {name} {problem}"))
        .with_hint("correct it under `vars` in wrangler.jsonc and deploy again")
}

/// A sleep may last no longer than saved files do, which is `longest_sleep_ms`.
pub(crate) fn limits(variables: &Variables, longest_sleep_ms: u64) -> Result<Limits, ErrorBody> {
    let read = |name: &str, parse: &dyn Fn(&str) -> Option<u64>, rule: &str| {
        let value = |text: String| {
            let problem = || format!("must be {rule}, above zero, not \"{text:.80}\"");
            parse(&text).filter(|value| *value > 0).ok_or_else(|| refusal(name, problem()))
        };
        text_of(variables, name).map(value).transpose()
    };
    let time = |name| read(name, &duration::parse_ms, duration::RULE);
    let count = |name, usual: u32| {
        let read = read(name, &|text| text.parse::<u32>().ok().map(u64::from), "a whole number");
        read.map(|count| count.map_or(usual, |count| count as u32))
    };
    let [leases, idle, hold, lifetime, sleepers, sleep, daily_cost, history, _] = VARIABLES;
    let usual = Limits::default();
    let max_sleep_ms = time(sleep)?.or(usual.max_sleep_ms);
    if max_sleep_ms > Some(longest_sleep_ms) {
        let days = longest_sleep_ms / crate::usage::DAY_MS;
        return Err(refusal(
            sleep,
            format!("must be at most {days} days, or the files would be gone"),
        ));
    }
    Ok(Limits {
        max_leases: count(leases, usual.max_leases)?,
        max_idle_ms: time(idle)?.unwrap_or(usual.max_idle_ms),
        hold_ms: time(hold)?.unwrap_or(usual.hold_ms),
        max_lifetime_ms: time(lifetime)?,
        max_sleepers: count(sleepers, usual.max_sleepers)?,
        max_sleep_ms,
        max_daily_nano_usd: read(daily_cost, &parse_usd, "an amount in dollars, such as 25")?,
        max_history_bytes: u64::from(count(history, (usual.max_history_bytes >> 20) as u32)?) << 20,
    })
}

pub(crate) fn prices(variables: &Variables) -> Result<Prices, ErrorBody> {
    let [.., name] = VARIABLES;
    let read = text_of(variables, name).map(|text| Prices::parse(&text)).transpose();
    read.map(Option::unwrap_or_default)
        .map_err(|problem| refusal(name, format!("can't be read: {problem}")))
}
