//! Exact commands on bridges that damage output, run one command at a time and repeat nothing
//! safely.
//!
//! The bridge only ever runs short requests to a Perl program, which is sent with each. One starts
//! the command under a supervisor that spools its output. The others read that spool by offset, add
//! stdin and pass on controls, and all of those may be repeated.

mod execute;
mod follow;
mod input;
pub mod reply;
mod request;

use std::collections::VecDeque;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{LeaseId, hex};

use self::reply::Line;
use self::request::Request;
use super::older::{PATIENCE, refusal};
use super::{Dialect, sse};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::lease::Lease;
use crate::link::{self, Failure};
use crate::platform::{NetError, Response, Severity};

type Attempt<T> = std::result::Result<T, Failure>;

/// The most input that goes on a command line, well under Linux's 128 KiB for one argument.
const INLINE_BYTES: usize = 32 << 10;
/// How long a request that only tidies up may hold back a result.
const TIDY_UP: Duration = Duration::from_secs(20);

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
        Self { call, carrier, id, workspace, proof, nonce: hex(&call.random::<12>()) }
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

    async fn send(&self, request: &Request<'_>, stdin: Option<String>) -> Attempt<Reply<'_>> {
        let exec = Exec { argv: request.argv(), stdin, session: request.session.as_deref() };
        Ok(Reply {
            sandbox: self,
            response: self.carrier.run(self.call, self.id, exec).await?,
            events: sse::Decoder::default(),
            pending: VecDeque::new(),
            decoder: reply::Decoder::default(),
            lines: VecDeque::new(),
            stderr: Vec::new(),
            answered: false,
        })
    }

    /// The request that found the sandbox lost has started a container, which would go on billing.
    async fn discard_revived(&self) {
        if let Err(error) = self.carrier.discard(&self.call.within(TIDY_UP), self.id).await {
            let message = format!("an empty container may be left for {}: {error}", self.id);
            self.call.log(Severity::Warning, &message);
        }
    }
}

/// The wrapper's answer to one request, as it arrives.
struct Reply<'a> {
    sandbox: &'a Sandbox<'a>,
    response: Response,
    events: sse::Decoder,
    pending: VecDeque<sse::Event>,
    decoder: reply::Decoder,
    lines: VecDeque<Line>,
    stderr: Vec<u8>,
    answered: bool,
}

impl Reply<'_> {
    /// None once the request has ended, whether or not all of its lines came.
    async fn next(&mut self) -> Attempt<Option<Line>> {
        loop {
            if let Some(line) = self.lines.pop_front() {
                self.answered = true;
                return self.unless_refusal(line).await.map(Some);
            }
            let Some(event) = self.pending.pop_front() else {
                let bytes = self.response.body.next().await?.ok_or(NetError::Cut)?;
                let too_large = |_| Failure::Malformed("an event has no end".into());
                self.pending = self.events.push(&bytes).map_err(too_large)?.into();
                continue;
            };
            match self.sandbox.carrier.decode(event)? {
                Some(Piece::Stdout(bytes)) => self.lines = self.decoder.push(&bytes).into(),
                Some(Piece::Stderr(bytes)) => self.stderr = bytes,
                Some(Piece::Exit) if !self.answered && !self.stderr.is_empty() => {
                    let cause = String::from_utf8_lossy(&self.stderr);
                    let message = format!(
                        "on an older bridge the sandbox's image needs perl, as Cloudflare's default image has it: {cause}"
                    );
                    return Err(refusal(ErrorCode::Unsupported, message));
                }
                Some(Piece::Exit) => return Ok(None),
                None => {}
            }
        }
    }

    async fn unless_refusal(&self, line: Line) -> Attempt<Line> {
        let id = self.sandbox.id;
        let (code, message) = match line {
            Line::Lost => {
                self.sandbox.discard_revived().await;
                (ErrorCode::LeaseLost, format!("sandbox {id} was destroyed or went to sleep"))
            }
            Line::Replaced => (ErrorCode::LeaseLost, format!("sandbox {id} has been replaced")),
            Line::Failed(cause) => (ErrorCode::InternalError, format!("in sandbox {id}: {cause}")),
            line => return Ok(line),
        };
        Err(refusal(code, message))
    }

    async fn last_line(mut self) -> Attempt<Line> {
        let (mut last, mut whole) = (Line::End, false);
        while let Some(line) = self.next().await? {
            match line {
                Line::End => whole = true,
                line => last = line,
            }
        }
        if whole { Ok(last) } else { Err(NetError::Cut.into()) }
    }
}
