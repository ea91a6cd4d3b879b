//! Exact commands on bridges that damage output, run one command at a time and repeat nothing
//! safely.
//!
//! The bridge only ever runs short requests to a Perl program, which is sent with each. One starts
//! the command under a supervisor that spools its output. The others read that spool by offset, add
//! stdin and pass on controls, and all of those may be repeated.

mod answer;
mod execute;
mod follow;
mod input;
pub mod reply;
mod request;

use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{LeaseId, hex};

use self::answer::Answer;
use self::reply::Line;
use self::request::Request;
use super::older::{PATIENCE, refusal};
use super::{Dialect, sse};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::lease::Lease;
use crate::link::{self, Failure};
use crate::platform::{Response, Severity};

type Attempt<T> = std::result::Result<T, Failure>;

/// The most input that goes on a command line, well under Linux's 128 KiB for one argument.
const INLINE_BYTES: usize = 32 << 10;
/// How long a request that only tidies up may hold back a result.
const TIDY_UP: Duration = Duration::from_secs(20);

/// The silence after which a `follow`, which answers within ten seconds, is sent again.
const FOLLOW_SILENCE: Duration = Duration::from_secs(30);

/// What an event in a bridge's reply to a command means.
pub enum Piece {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Exit,
}

/// The part of a dialect that gets a command line into a sandbox.
#[async_trait(?Send)]
pub trait Carrier: Dialect {
    /// Whether the bridge gives a command its stdin and a login environment, and runs it in a
    /// session that takes one at a time. If not, it takes files through [`Carrier::upload`].
    fn has_sessions(&self) -> bool;
    /// Sends a command once, and gives its stream of events.
    async fn run(&self, call: &Call<'_>, id: &LeaseId, exec: Exec<'_>) -> Attempt<Response>;
    fn decode(&self, event: sse::Event) -> Attempt<Option<Piece>>;
    async fn upload(&self, _: &Call<'_>, _: &LeaseId, _path: &str, _: &[u8]) -> Attempt<()> {
        Err(refusal(ErrorCode::Unsupported, "this bridge takes no files"))
    }
    /// Asks for the sandbox to be destroyed. The answer proves nothing.
    async fn discard(&self, call: &Call<'_>, id: &LeaseId) -> Result<()>;
}

pub struct Exec<'a> {
    pub argv: Vec<String>,
    pub stdin: Option<String>,
    pub session: Option<&'a str>,
}

/// One call's dealings with the wrapper in one sandbox.
pub struct Sandbox<'a> {
    call: &'a Call<'a>,
    carrier: &'a dyn Carrier,
    id: &'a LeaseId,
    workspace: &'a str,
    proof: Proof<'a>,
    /// What it means if the sandbox has files and no marker.
    unmarked: ErrorCode,
    /// Names the call's command, or the marker that it leaves in a sandbox that has none.
    nonce: String,
}

/// How a sandbox shows that it is the lease's, and not an empty one that a request has revived.
#[derive(Clone, Copy)]
pub enum Proof<'a> {
    Marker(&'a str),
    /// Any marker, or else this folder.
    Folder(&'a str),
    AnyMarker,
}

/// What a sandbox says of itself.
pub struct Identity {
    pub marker: String,
    pub workspace: String,
    /// Whether it had its marker before this call.
    pub is_old: bool,
}

impl<'a> Sandbox<'a> {
    pub fn new(
        call: &'a Call<'a>,
        carrier: &'a dyn Carrier,
        id: &'a LeaseId,
        workspace: &'a str,
        proof: Proof<'a>,
    ) -> Self {
        let nonce = hex(&call.random::<12>());
        Self { call, carrier, id, workspace, proof, unmarked: ErrorCode::LeaseLost, nonce }
    }

    /// For an id that a person gave, which may name another program's sandbox.
    pub fn of_unknown_origin(self) -> Self {
        Self { unmarked: ErrorCode::InvalidRequest, ..self }
    }

    pub fn of(call: &'a Call<'a>, carrier: &'a dyn Carrier, lease: &'a Lease) -> Self {
        let workspace = lease.remote_cwd.as_deref().unwrap_or(call.config.requested_cwd.as_str());
        let proof = lease.marker().map_or(Proof::Folder(workspace), Proof::Marker);
        Self::new(call, carrier, &lease.id, workspace, proof)
    }

    /// Stops taking a folder for proof.
    pub fn doubted(self) -> Self {
        match self.proof {
            Proof::Folder(_) => Self { proof: Proof::AnyMarker, ..self },
            _ => self,
        }
    }

    /// Checks the proof, and creates `folder` with its parents.
    pub async fn prepare(&self, folder: Option<&str>) -> Result<Identity> {
        let request = self.request("prepare").with("path", folder.unwrap_or_default());
        let failure = match self.ask(&request).await {
            Ok(Line::Lease { marker, workspace }) => {
                return Ok(Identity { is_old: marker != self.nonce, marker, workspace });
            }
            Ok(_) => Failure::Malformed("the sandbox did not say whose it is".into()),
            Err(failure) => failure,
        };
        Err(self.explain(failure))
    }

    fn explain(&self, failure: Failure) -> Error {
        self.carrier.explain(self.call, failure)
    }

    /// A request in the session for control traffic, which nothing holds for long.
    fn request(&self, verb: &'static str) -> Request<'static> {
        let session = Some(format!("{}-bridge", self.call.config.session_id.0));
        let request = Request { verb, session, ..Request::default() }
            .with("id", &self.nonce)
            .with("workspace", self.workspace);
        match self.proof {
            Proof::Marker(marker) => request.with("marker", marker),
            Proof::Folder(folder) => request.with("witness", folder),
            Proof::AnyMarker => request,
        }
    }

    /// Repeats a request until it is answered, and gives the last line before the end.
    async fn ask(&self, request: &Request<'_>) -> Attempt<Line> {
        link::persist(self.call, PATIENCE, async || {
            let (request, stdin) = self.deliver_input(request.clone()).await?;
            self.send(&request, stdin).await?.last_line().await
        })
        .await
    }

    /// The stock bridge writes files nowhere but in `/workspace`.
    fn stage(&self) -> String {
        format!("/workspace/.evermore-stage-{}", self.nonce)
    }

    /// Puts a request's input where the wrapper will find it, and gives the text for its stdin.
    async fn deliver_input<'r>(
        &self,
        request: Request<'r>,
    ) -> Attempt<(Request<'r>, Option<String>)> {
        let Some(input) = request.input else { return Ok((request, None)) };
        let request = request.with("length", input.len());
        if input.is_empty() || !request.is_secret && input.len() <= INLINE_BYTES {
            return Ok((request.with("inline", BASE64_STANDARD.encode(input)), None));
        }
        if self.carrier.has_sessions() {
            return Ok((request, Some(BASE64_STANDARD.encode(input))));
        }
        let path = format!("{}/{}", self.stage(), hex(&self.call.random::<4>()));
        let create = self.request("stage").with("stage", self.stage()).with("staged", &path);
        self.send(&create, None).await?.last_line().await?;
        self.carrier.upload(self.call, self.id, &path, input).await?;
        Ok((request.with("stage", self.stage()).with("staged", path), None))
    }

    async fn send(&self, request: &Request<'_>, stdin: Option<String>) -> Attempt<Answer<'_>> {
        let exec = Exec { argv: request.argv(), stdin, session: request.session.as_deref() };
        let call =
            self.call.within(if request.verb == "follow" { FOLLOW_SILENCE } else { Duration::MAX });
        Ok(Answer::new(self, self.carrier.run(&call, self.id, exec).await?))
    }

    /// The request that found the sandbox lost has started a container, which would go on billing.
    async fn discard_revived(&self) {
        if let Err(error) = self.carrier.discard(&self.call.within(TIDY_UP), self.id).await {
            let message = format!("an empty container may be left for {}: {error}", self.id);
            self.call.log(Severity::Warning, &message);
        }
    }
}
