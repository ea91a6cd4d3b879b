//! The one table of Cloudflare's sizes and prices.

use bridge_wire::usage::{NANO_PER_USD, from_usd};
use serde::{Deserialize, Serialize};

/// Each instance type's name, CPUs, GiB of memory and GB of disk.
pub const SIZES: [(&str, f64, f64, f64); 6] = [
    ("lite", 0.0625, 0.25, 2.0),
    ("basic", 0.25, 1.0, 4.0),
    ("standard-1", 0.5, 4.0, 8.0),
    ("standard-2", 1.0, 6.0, 12.0),
    ("standard-3", 2.0, 8.0, 16.0),
    ("standard-4", 4.0, 12.0, 20.0),
];
/// The smallest with enough memory for a coding agent and its builds.
pub const DEFAULT_INSTANCE_TYPE: &str = SIZES[2].0;

/// In US dollars. An operator overrides any of them with a JSON object in `PRICES`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Prices {
    pub dated: String,
    /// As used.
    pub cpu_second: f64,
    /// As provisioned, as is the disk.
    pub memory_gib_second: f64,
    pub disk_gb_second: f64,
    /// The Durable Object that watches a running sandbox.
    pub object_hour: f64,
    /// What that object stores of a history, for a month of 30 days.
    pub storage_gb_month: f64,
}

impl Default for Prices {
    fn default() -> Self {
        Self {
            dated: "2026-12-17".into(),
            cpu_second: 0.000_02,
            memory_gib_second: 0.000_002_5,
            disk_gb_second: 0.000_000_07,
            object_hour: 0.006,
            storage_gb_month: 0.2,
        }
    }
}

impl Prices {
    /// Reads an operator's overrides. The error ends a sentence.
    pub fn parse(json: &str) -> Result<Self, String> {
        let prices: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let all = [
            prices.cpu_second,
            prices.memory_gib_second,
            prices.disk_gb_second,
            prices.object_hour,
            prices.storage_gb_month,
        ];
        match all.iter().all(|price| (0.0..=1e6).contains(price)) {
            true => Ok(prices),
            false => Err("each price must be from 0 to a million dollars".into()),
        }
    }

    /// In billionths of a dollar.
    pub(crate) fn of_storage(&self, kib_seconds: u64) -> u64 {
        let gb_months = kib_seconds as f64 * 1024.0 / 1e9 / (30.0 * 24.0 * 3600.0);
        from_usd(gb_months * self.storage_gb_month)
    }

    /// A size that only the local bridge would take is priced as the default one.
    pub(crate) fn rates(&self, instance_type: &str) -> Rates {
        let size = SIZES.into_iter().find(|size| size.0 == instance_type);
        let (_, cpus, memory_gib, disk_gb) = size.unwrap_or(SIZES[2]);
        let second = memory_gib * self.memory_gib_second
            + disk_gb * self.disk_gb_second
            + self.object_hour / 3600.0;
        let per_ms = |usd_a_second: f64| usd_a_second * NANO_PER_USD / 1000.0;
        Rates { cpus, running: per_ms(second), cpu: per_ms(self.cpu_second) }
    }
}

/// Billionths of a dollar for each millisecond.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub cpus: f64,
    pub running: f64,
    pub cpu: f64,
}

impl Rates {
    /// With every CPU busy.
    pub fn busy(self) -> f64 {
        self.running + self.cpus * self.cpu
    }
}
