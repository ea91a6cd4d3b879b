//! Reading a lease's history, and discarding it.

use bridge_wire::capability;
use bridge_wire::history::{Chains, Log, MOST_READ_BYTES, Step};
use bridge_wire::ids::LeaseId;
use serde::de::IgnoredAny;

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::route::{LeaseAction, Route};
use crate::dialect::native::{api, route_of};
use crate::error::Result;
use crate::link::{self, Failure, RetryLimit};
use crate::types::lease::Lease;

/// The steps, oldest first, and what else the bridge said.
pub async fn list_steps(call: &Call<'_>, id: &LeaseId) -> Result<(Vec<Step>, Chains)> {
    let chains: Chains = capabilities::ask(call, capability::HISTORY, &Route::chains(id)).await?;
    let mut steps = Vec::new();
    for chain in &chains.chains {
        let end = chain.length(Log::Steps);
        let mut lines = Vec::new();
        for offset in (0..end).step_by(MOST_READ_BYTES as usize) {
            let length = MOST_READ_BYTES.min(end - offset);
            lines.append(&mut read_log(call, id, (chain.id, Log::Steps), offset, length).await?);
        }
        // A power cut can leave a log with less than its record says, which costs that chain alone.
        let lines = lines.split(|byte| *byte == b'\n');
        steps.extend(lines.map_while(|line| serde_json::from_slice::<Step>(line).ok()));
    }
    Ok((steps, chains))
}

pub async fn read_log(
    call: &Call<'_>,
    id: &LeaseId,
    (chain, log): (u64, Log),
    offset: u64,
    length: u64,
) -> Result<Vec<u8>> {
    let route = &Route::log(id, chain, log).with("offset", offset).with("length", length);
    let read = link::persist(call, RetryLimit::LEASE, async || {
        let bytes = link::read_body(&mut api::open(call, route).await?).await?;
        match bytes.len() as u64 == length {
            true => Ok(bytes),
            false => Err(Failure::malformed("it has another length than was asked for")),
        }
    });
    read.await.map_err(|failure| failure.into_error(call))
}

pub async fn discard(call: &Call<'_>, lease: &Lease) -> Result<()> {
    api::send::<IgnoredAny>(call, &route_of(lease, LeaseAction::DISCARD_HISTORY)?).await.map(drop)
}
