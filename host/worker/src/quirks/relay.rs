//! The worker's end of `relay.js`: it makes those of a sandbox's requests that are for the host's
//! tools. The sandbox can write anything here.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::*;
use bridge_wire::frame::Stream;
use futures_util::stream::{StreamExt, poll_fn};
use host_sandbox::{Event, Peer};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::io::StreamReader;

use crate::lines::{Line, Lines};

/// The host needs no login on loopback, so nothing else of it may be reached.
pub const PATHS: [&str; 5] = [
    "/api/mcp/project-tools",
    "/mcp/runtime-tools",
    "/runtime-tools/connections/request",
    "/runtime-tools/connections/search",
    "/runtime-tools/github/credentials",
];
/// Followed by one id.
pub const GATEWAYS: &str = "/mcp/gateways/";
/// All that passes, in either direction.
const HEADERS: [&str; 8] = [
    "accept",
    "authorization",
    "content-type",
    "mcp-protocol-version",
    "mcp-session-id",
    "retry-after",
    "x-evermore-github-capability",
    "x-paperclip-github-capability",
];
/// Of a body. `relay.js` is given this too.
pub const MOST_BYTES: usize = 10 << 20;
const AT_ONCE: usize = 16;
const REQUEST_LIMIT: Duration = Duration::from_secs(600);

type Input = mpsc::Sender<std::io::Result<bytes::Bytes>>;

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    Listening(Listening),
    Request(Request),
}

#[derive(Deserialize)]
pub struct Listening {
    pub port: u16,
    /// The MCP servers that the host has listed for Claude Code.
    pub servers: Vec<String>,
}

#[derive(Deserialize)]
struct Request {
    id: u64,
    method: String,
    path: String,
    headers: BTreeMap<String, String>,
    body: String,
}

#[derive(Clone)]
pub struct Relay {
    host: String,
    client: reqwest::Client,
    input: Input,
}

impl Relay {
    pub fn new(host: &str, input: Input) -> Option<Self> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(REQUEST_LIMIT)
            // Reading the system's certificates takes longer than starting the relay.
            .tls_built_in_root_certs(host.starts_with("https:"));
        Some(Self { host: host.into(), client: builder.build().ok()?, input })
    }

    /// Answers requests until the relay's output ends.
    pub async fn serve(self, mut peer: Peer, tell_start: oneshot::Sender<Listening>) {
        let stdout = poll_fn(|context| peer.events.poll_recv(context)).map(|event| match event {
            Event::Output(Stream::Stdout, bytes) => std::io::Result::Ok(bytes),
            _ => Ok(bytes::Bytes::new()),
        });
        let mut lines = Lines::new(StreamReader::new(stdout), 2 * MOST_BYTES);
        let mut tell_start = Some(tell_start);
        let mut requests = tokio::task::JoinSet::new();
        while let Ok(Some(Line::Whole(line))) = lines.next().await {
            match serde_json::from_slice(&line) {
                Ok(Message::Listening(start)) => _ = tell_start.take().map(|it| it.send(start)),
                Ok(Message::Request(request)) => {
                    // One that has finished counts until it is joined here, which then takes no time.
                    if requests.len() >= AT_ONCE {
                        requests.join_next().await;
                    }
                    requests.spawn(self.clone().answer(request));
                }
                Err(_) => {}
            }
        }
    }

    async fn answer(self, request: Request) {
        let id = request.id;
        let refusal = |status: u16, why: String| {
            let body = BASE64_STANDARD.encode(json!({ "error": why }).to_string());
            json!({ "status": status, "headers": { "content-type": "application/json" }, "body": body })
        };
        let mut response = match is_carried(&request) {
            true => self.ask_host(request).await.unwrap_or_else(|error| {
                refusal(502, format!("the host's tools did not answer: {error}"))
            }),
            false => refusal(403, "this route leads only to the host's MCP servers and GitHub credentials, with a run's token".into()),
        };
        response["id"] = id.into();
        _ = self.input.send(Ok(format!("{response}\n").into())).await;
    }

    async fn ask_host(
        &self,
        Request { method, path, headers, body, .. }: Request,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let mut request = self.client.request(method.parse()?, format!("{}{path}", self.host));
        for (name, value) in headers.iter().filter(|(name, _)| HEADERS.contains(&name.as_str())) {
            request = request.header(name, value);
        }
        let response = request.body(BASE64_STANDARD.decode(body)?).send().await?;
        let (head, body) = http::Response::from(response).into_parts();
        let header = |name| Some((name, head.headers.get(name)?.to_str().ok()?));
        let headers = Value::from_iter(HEADERS.into_iter().filter_map(header));
        let body = Limited::new(body, MOST_BYTES).collect().await?.to_bytes();
        let body = BASE64_STANDARD.encode(body);
        Ok(json!({ "status": head.status.as_u16(), "headers": headers, "body": body }))
    }
}

/// A request with no token would be taken for the operator's own.
fn is_carried(Request { method, path, headers, .. }: &Request) -> bool {
    let is_id = |id: &str| {
        !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    let token = headers.get("authorization").and_then(|value| value.strip_prefix("Bearer "));
    matches!(method.as_str(), "GET" | "POST")
        && token.is_some_and(|token| !token.trim().is_empty())
        && (PATHS.contains(&path.as_str()) || path.strip_prefix(GATEWAYS).is_some_and(is_id))
}
