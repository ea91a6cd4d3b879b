//! Writing to the usage book, and reading it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bridge_leases::usage::{self, Entry, Query, day_of};
use bridge_leases::{Action, Outcome, Request, Response};
use bridge_wire::error::{ErrorBody, ErrorCode};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::table::{Ending, Leases};
use crate::disk::{self, Outlasts};
use crate::sandbox::now_ms;

/// How long a report waits to hear what running sandboxes have used.
const METER_LIMIT: Duration = Duration::from_secs(4);

impl Leases {
    pub(super) fn meter(&self, entries: &[Entry], outlasts: Outlasts) -> io::Result<()> {
        self.book.add(entries, day_of(now_ms()), outlasts)
    }

    pub(super) async fn spent(self: Arc<Self>, day: u32) -> Ending {
        let nano_usd = disk::aside(move || self.book.spent(day)).await.map_err(unreadable)?;
        Ok(Outcome::Spent { nano_usd })
    }

    pub async fn usage(self: &Arc<Self>, query: Query) -> Result<Response, ErrorBody> {
        let running = self.running();
        let metered = running.iter().map(|id| self.ask(id, Request::new(None, Action::Meter)));
        _ = timeout(METER_LIMIT, join_all(metered)).await;
        let leases = self.clone();
        let rows = disk::aside(move || leases.book.sums(query, day_of(now_ms()))).await;
        Ok(usage::report(&self.policy, query, rows.map_err(unreadable)?))
    }
}

fn unreadable(error: io::Error) -> ErrorBody {
    ErrorBody::new(ErrorCode::InternalError, format!("the usage book can't be read: {error}"))
        .with_hint("check the folder `usage` in the bridge's state folder")
}
