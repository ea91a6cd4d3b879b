//! The export of `usage`, and its types.

use bridge_wire::usage::{Grouping, Report, Row, Totals};

use super::bindings::evermore::sandbox_provider::types;
use super::bindings::exports::evermore::sandbox_provider::usage as wit;
use super::calls::{Reply, all, run};
use super::exports::Provider;
use crate::usage;

impl wit::Guest for Provider {
    fn report(call: types::Call, since: u64, by: wit::Grouping) -> Reply<wit::UsageReport> {
        let by = match by {
            wit::Grouping::Day => Grouping::Day,
            wit::Grouping::Agent => Grouping::Agent,
            wit::Grouping::Environment => Grouping::Environment,
            wit::Grouping::Issue => Grouping::Issue,
        };
        let Report { since, rows, total, prices_dated } =
            run(call, async |call| usage::report(call, since, by).await)?;
        Ok(wit::UsageReport { since, rows: all(rows), total: total.into(), prices_dated })
    }
}

impl From<Row> for wit::Row {
    fn from(Row { name, totals }: Row) -> Self {
        Self { name, totals: totals.into() }
    }
}

impl From<Totals> for wit::Totals {
    fn from(Totals { boots, running_ms, cpu_ms, nano_usd }: Totals) -> Self {
        Self { boots, running_ms, cpu_ms, nano_usd }
    }
}
