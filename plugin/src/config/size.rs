//! An amount of disk space in a config.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::refuse;

/// Each unit's letter and its MiB, largest first.
const UNITS: [(char, u64); 3] = [('T', 1 << 20), ('G', 1 << 10), ('M', 1)];
/// JSON's numbers are exact up to 2^53 bytes.
const MOST_MIB: u64 = 1 << 32;

/// What is typed is rounded down to whole MiB, so that a saved size reads back as itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "String")]
pub struct Size {
    pub bytes: u64,
}

/// `512M`, `1.5 GB` or `2GiB`, all in powers of two.
fn typed_mib(text: &str) -> Option<u64> {
    let text = text.to_ascii_uppercase();
    let text = text.trim_end_matches('B').trim_end_matches('I');
    let (count, mib) =
        UNITS.iter().find_map(|&(unit, mib)| Some((text.strip_suffix(unit)?, mib)))?;
    let count = serde_json::from_slice::<Value>(count.as_bytes()).ok()?.as_f64()?;
    Some((count * mib as f64) as u64)
}

impl TryFrom<Value> for Size {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_str().and_then(typed_mib) {
            Some(mib @ 1..=MOST_MIB) => Ok(Self { bytes: mib << 20 }),
            _ => Err(refuse("a number and a unit, such as 512M or 20G", &value)),
        }
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        let all = size.bytes >> 20;
        let (unit, mib) = UNITS.into_iter().find(|it| all.is_multiple_of(it.1)).unwrap_or(('M', 1));
        format!("{}{unit}", all / mib)
    }
}
