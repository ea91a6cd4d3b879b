//! What every export does round its own work. Little of it is generic, so that the component has
//! one copy of it rather than forty.

use std::pin::{Pin, pin};

use super::reactor::block_on;
use super::wasi_platform::Wasi;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::types::lease::Lease;
use crate::wit::types;

pub type Reply<T> = std::result::Result<T, types::Error>;

#[inline(never)]
pub fn begin(call: types::Call) -> Result<Box<Call<'static>>> {
    Call::new(&Wasi, call).map(Box::new)
}

pub fn run<T>(call: types::Call, body: impl AsyncFnOnce(&Call) -> Result<T>) -> Reply<T> {
    let call = begin(call)?;
    let mut value = None;
    finish(&call, pin!(async { body(&call).await.map(|it| value = Some(it)) }))?;
    Ok(value.expect("the body has succeeded"))
}

pub fn run_on<T>(
    call: types::Call,
    lease: types::Lease,
    body: impl AsyncFnOnce(&Call, &Lease) -> Result<T>,
) -> Reply<T> {
    run(call, async |call| body(call, &*stored(lease)?).await)
}

#[inline(never)]
fn stored(lease: types::Lease) -> Result<Box<Lease>> {
    Lease::from_stored(&lease.id, &lease.metadata).map(Box::new)
}

#[inline(never)]
fn finish(call: &Call, work: Pin<&mut dyn Future<Output = Result<()>>>) -> Reply<()> {
    block_on(work)
        .map_err(|error| Error { message: call.config.redact(&error.message), ..error }.into())
}

pub fn all<T: Into<U>, U>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(Into::into).collect()
}
