//! What the wrapper needs from a dialect.

use std::time::Duration;

use async_trait::async_trait;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::LeaseId;
use futures_lite::stream::BoxedLocal;

use super::request::Request;
use crate::call::Call;
use crate::error::Result;
use crate::link::{Attempt, refusal};
use crate::types::lease::DialectState;

/// How long a request that only tidies up may hold back a result.
pub const TIDY_UP: Duration = Duration::from_secs(20);

/// A part of a bridge's reply to a command.
pub enum Piece {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Exit,
}

/// The reply, as it comes. One that ends before its `Exit` was cut.
pub type Pieces = BoxedLocal<Attempt<Piece>>;

/// The part of a dialect that gets a command line into a sandbox.
#[async_trait(?Send)]
pub trait Carrier {
    /// Whether the bridge gives a command its stdin and a login environment, and runs it in a
    /// session that takes one at a time. If not, it takes files through [`Carrier::upload`].
    fn has_sessions(&self) -> bool;
    /// What a lease must remember of the sandbox that has this marker.
    fn state(&self, marker: String) -> DialectState;
    /// Sends a request's command line once.
    async fn run(&self, call: &Call<'_>, id: &LeaseId, request: &Request<'_>) -> Attempt<Pieces>;
    async fn upload(&self, _: &Call<'_>, _: &LeaseId, _path: &str, _: &[u8]) -> Attempt<()> {
        Err(refusal(ErrorCode::Unsupported, "this bridge takes no files"))
    }
    /// Asks for the sandbox to be destroyed. The answer proves nothing.
    async fn discard(&self, call: &Call<'_>, id: &LeaseId) -> Result<()>;
}
