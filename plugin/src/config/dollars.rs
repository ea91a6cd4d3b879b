//! An amount of money in a config.

use bridge_wire::usage::{NANO_PER_USD, from_usd, to_usd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::refuse;

const LEAST: f64 = 0.000_001;
const MOST: f64 = 1_000_000.0;

/// Kept in whole billionths, so that a saved amount reads back as itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Value")]
#[schemars(with = "f64")]
pub struct Dollars {
    pub nano_usd: u64,
}

/// `$0.50`, `.5` or `2 USD`. A comma means unlike things in different countries, so it is refused.
fn typed(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_start_matches("usd").trim_end_matches("usd").trim_matches(['$', ' ']);
    let zero = if digits.starts_with('.') { "0" } else { "" };
    serde_json::from_slice::<Value>(format!("{zero}{digits}").as_bytes()).ok()?.as_f64()
}

impl TryFrom<Value> for Dollars {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_f64().or_else(|| typed(value.as_str()?)) {
            Some(usd @ LEAST..=MOST) => Ok(Self { nano_usd: from_usd(usd) }),
            _ => Err(refuse(
                "US dollars from 0.000001 to 1000000, such as 0.50, or empty for no budget",
                &value,
            )),
        }
    }
}

impl From<Dollars> for Value {
    fn from(Dollars { nano_usd }: Dollars) -> Self {
        match nano_usd.is_multiple_of(NANO_PER_USD as u64) {
            true => (nano_usd / NANO_PER_USD as u64).into(),
            false => to_usd(nano_usd).into(),
        }
    }
}
