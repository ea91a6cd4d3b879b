//! The export of `usage`.

use bridge_wire::usage::Report;

use super::calls::{Reply, run};
use super::exports::Provider;
use crate::usage;
use crate::wit::{types, usage as wit};

impl wit::Guest for Provider {
    fn report(call: types::Call, since: u64, by: wit::Grouping) -> Reply<Report> {
        run(call, async |call| usage::report(call, since, by).await)
    }
}
