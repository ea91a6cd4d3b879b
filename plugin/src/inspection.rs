//! Finding a lease by what a person typed: its name, its id, or the start of its id.

use bridge_wire::lease::Lease as Record;

use crate::call::Call;
use crate::dialect::native;
use crate::error::{Error, Kind, Result};
use crate::register;
use crate::types::lease::Lease;

/// How every id that the plugin generates begins. Any other must be typed in full.
const GENERATED: &str = "pc-";
const PAGE: u32 = 100;
/// How many candidates an error names.
const NAMED: usize = 5;

pub async fn show(call: &Call<'_>, typed: &str) -> Result<Record> {
    let unknown = match register::show(call, typed).await {
        Err(error) if error.kind == Kind::LeaseLost => error,
        found => return found,
    };
    // A live lease comes before ended ones, which count so that a destroy can be repeated.
    for include_ended in [false, true] {
        let page = register::list(call, Some(typed), PAGE, include_ended).await?;
        let generated = page.leases.iter().filter(|record| record.name.is_none());
        let ids = generated.map(|record| record.id.as_str());
        let ids: Vec<_> =
            ids.filter(|id| id.starts_with(typed) && id.starts_with(GENERATED)).collect();
        match ids[..] {
            [] => {}
            [only] => return register::show(call, only).await,
            _ => {
                let message = format!("the ids of several leases begin with {typed}");
                let some = ids[..ids.len().min(NAMED)].join(", ");
                return Err(Error::new(Kind::InvalidRequest, "ambiguous_id", message)
                    .with_hint(format!("give more of the id, as in {some}")));
            }
        }
    }
    Err(unknown)
}

pub async fn find(call: &Call<'_>, typed: &str) -> Result<Lease> {
    match show(call, typed).await {
        // An older bridge has no register to search.
        Err(error) if error.kind == Kind::Unsupported => register::find(call, typed).await,
        record => Ok(native::lease_of(&record?)),
    }
}
