//! One call's requests to the wrapper in one sandbox.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{LeaseId, hex};

use super::carrier::Carrier;
use super::reply::Line;
use super::request::Request;
use crate::call::Call;
use crate::error::Result;
use crate::link::{self, Attempt, Failure, RetryLimit};
use crate::types::lease::Lease;

/// The most input that goes on a command line, well under Linux's 128 KiB for one argument.
const INLINE_BYTES: usize = 32 << 10;

/// One call's dealings with the wrapper in one sandbox.
pub struct Sandbox<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) carrier: &'a dyn Carrier,
    pub(super) id: &'a LeaseId,
    pub(super) workspace: &'a str,
    pub(super) proof: Proof<'a>,
    /// What it means if the sandbox has files and no marker.
    pub(super) unmarked: ErrorCode,
    /// Names the call's command, or the marker that it leaves in a sandbox that has none.
    pub(super) nonce: String,
}

/// How a sandbox shows that it is the lease's, and not an empty one that a request has revived.
#[derive(Clone, Copy)]
pub enum Proof<'a> {
    Marker(&'a str),
    /// Any marker, or else this folder.
    Folder(&'a str),
    AnyMarker,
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

    /// Checks the proof, creates `folder` with its parents, and gives the lease as the sandbox knows
    /// it. That counts as resumed if the sandbox had its marker before this call.
    pub async fn prepare(&self, folder: Option<&str>) -> Result<Lease> {
        let request = self.request("prepare").with("path", folder.unwrap_or_default());
        match self.ask(&request).await.map_err(|failure| failure.into_error(self.call))? {
            Line::Lease { marker, workspace } => Ok(Lease {
                id: self.id.clone(),
                remote_cwd: Some(workspace),
                reusable: true,
                resumed: marker != self.nonce,
                agent: None,
                bridge: self.carrier.state(marker),
            }),
            _ => {
                Err(Failure::malformed("the sandbox did not say whose it is").into_error(self.call))
            }
        }
    }

    /// A request in the session for control traffic, which nothing holds for long.
    pub(super) fn request(&self, verb: &'static str) -> Request<'static> {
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
    pub(super) async fn ask(&self, request: &Request<'_>) -> Attempt<Line> {
        link::persist(self.call, RetryLimit::OLDER_BRIDGE, async || {
            let request = self.deliver_input(request.clone()).await?;
            self.send(&request).await?.last_line().await
        })
        .await
    }

    /// The stock bridge writes files nowhere but in `/workspace`.
    pub(super) fn stage(&self) -> String {
        format!("/workspace/.evermore-stage-{}", self.nonce)
    }

    /// Puts a request's input where the wrapper will find it.
    pub(super) async fn deliver_input<'r>(&self, request: Request<'r>) -> Attempt<Request<'r>> {
        let Some(input) = request.input else { return Ok(request) };
        let request = request.with("length", input.len());
        if input.is_empty() || !request.is_secret && input.len() <= INLINE_BYTES {
            return Ok(request.with("inline", BASE64_STANDARD.encode(input)));
        }
        if self.carrier.has_sessions() {
            return Ok(Request { stdin: Some(BASE64_STANDARD.encode(input)), ..request });
        }
        let path = format!("{}/{}", self.stage(), hex(&self.call.random::<4>()));
        let create = self.request("stage").with("stage", self.stage()).with("staged", &path);
        self.send(&create).await?.last_line().await?;
        self.carrier.upload(self.call, self.id, &path, input).await?;
        Ok(request.with("stage", self.stage()).with("staged", path))
    }
}
