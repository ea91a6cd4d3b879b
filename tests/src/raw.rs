//! A client of `docs/internals/protocol.md` over plain HTTP, which knows nothing of the plugin.
//!
//! A route is `METHOD /path`. A lease is the JSON that the bridge gave for it.

use std::sync::LazyLock;
use std::time::SystemTime;

use bridge_wire::command::Exit;
use bridge_wire::frame::{Decoder, Frame, Stream};
use bridge_wire::{BRIDGE_HEADER, PREFIX, PREFIX_V1, PROTOCOL};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{Bridge, PATIENCE, TOKEN, eventually, overlay};

pub const HOUR: u64 = 3_600_000;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
/// It keeps no connection, since a bridge may be restarted between two requests.
static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
    builder.pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap()
});

/// Milliseconds since the Unix epoch, by the clock that the bridges have too.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

/// Waits for a time that a bridge has named.
pub fn wait_until(time: u64) {
    eventually("that time has come", || now() > time);
}

/// A new generation, which also does for any other id or key.
pub fn unique() -> String {
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    format!("{:032x}", fastrand::Rng::with_seed(seed).u128(..))
}

/// The body of an acquire, with `changes` laid over the plainest one, which saves nothing.
pub fn terms(changes: Value) -> Value {
    let plain = json!({
        "generation": unique(), "cwd": "/workspace/evermore", "reusable": false, "held": false,
        "keepAlive": false, "sleepAfterMs": HOUR, "saving": "never",
    });
    overlay(plain, changes)
}

/// The query by which the run that was given `lease` names itself.
#[track_caller]
pub fn by(lease: &Value) -> String {
    format!("?holder={}", number(&lease["holder"]))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The values at these keys, which are parted by spaces. A key may be a path, as in `owner/runId`.
pub fn pick(value: &Value, keys: &str) -> Value {
    let at = |key| value.pointer(&format!("/{key}")).cloned().unwrap_or_default();
    keys.split(' ').map(at).collect()
}

/// The value at `key` in each item of a list.
#[track_caller]
pub fn each(list: &Value, key: &str) -> Value {
    let items = list.as_array().unwrap_or_else(|| panic!("{list} is not a list"));
    items.iter().map(|item| item[key].clone()).collect()
}

pub struct Reply {
    pub status: u16,
    response: reqwest::Response,
}

/// A command's whole output, and how it ended.
#[derive(Debug)]
pub struct Ran {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub exit: Exit,
}

impl Ran {
    /// The stdout of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.exit.exit_code, Some(0), "{self:?}");
        String::from_utf8(self.stdout).unwrap()
    }
}

impl Reply {
    fn bytes(self) -> Vec<u8> {
        RUNTIME.block_on(self.response.bytes()).unwrap().into()
    }

    pub fn json(self) -> Value {
        let body = String::from_utf8(self.bytes()).unwrap();
        serde_json::from_str(&body).unwrap_or(Value::String(body))
    }

    #[track_caller]
    fn accepted(self) -> Self {
        assert!(self.status == 200, "{} {}", self.response.status(), self.json());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        self.accepted().json()
    }

    /// Checks the status and the code, and gives the message.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        let got = self.status;
        let body = self.json();
        assert_eq!((got, &body["error"]), (status, &json!(code)), "{body}");
        text(&body["message"]).into()
    }

    /// Reads an output stream to its end.
    #[track_caller]
    pub fn ran(self) -> Ran {
        let bytes = self.accepted().bytes();
        let mut decoder = Decoder::default();
        let mut rest = &bytes[..];
        let mut stdout = Vec::new();
        let mut stderr = String::new();
        loop {
            match decoder.next(&mut rest).unwrap().expect("the stream has no exit record") {
                Frame::Output(Stream::Stdout, bytes) => stdout.extend(bytes),
                Frame::Output(Stream::Stderr, bytes) => stderr += &String::from_utf8_lossy(bytes),
                Frame::Exit(exit) => return Ran { stdout, stderr, exit },
                _ => {}
            }
        }
    }
}

/// One request to anything at all.
pub fn request(base: &str, route: &str, token: Option<&str>, body: Vec<u8>) -> Reply {
    let (method, path) = route.split_once(' ').unwrap();
    let mut request = HTTP.request(method.parse().unwrap(), format!("{base}{path}"));
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    let response = RUNTIME.block_on(async { request.body(body).send().await }).unwrap();
    Reply { status: response.status().as_u16(), response }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub prefix: &'static str,
    pub token: Option<String>,
}

impl Client {
    pub fn of(bridge: &Bridge) -> Self {
        Self { url: bridge.url.clone(), prefix: PREFIX, token: Some(TOKEN.into()) }
    }

    /// A client of the 0.1 routes.
    pub fn v1(&self) -> Self {
        Self { prefix: PREFIX_V1, ..self.clone() }
    }

    pub fn send(&self, route: &str, body: impl Into<Vec<u8>>) -> Reply {
        let base = format!("{}{}", self.url, self.prefix);
        let reply = request(&base, route, self.token.as_deref(), body.into());
        let header = reply.response.headers().get(BRIDGE_HEADER);
        assert!(
            header == Some(&PROTOCOL.into()),
            "{route}: {} {}",
            reply.response.status(),
            reply.json()
        );
        reply
    }

    /// A null body is none.
    pub fn once(&self, route: &str, body: &Value) -> Reply {
        self.send(route, if body.is_null() { String::new() } else { body.to_string() })
    }

    /// Repeats the request while it gets a 503, as the plugin does.
    pub fn call(&self, route: &str, body: &Value) -> Reply {
        let mut reply = None;
        eventually(&format!("{route} gets more than a 503"), || {
            reply.insert(self.once(route, body)).status != 503
        });
        reply.unwrap()
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call(&format!("GET {path}"), &Value::Null)
    }

    /// The route of `METHOD rest` under one generation.
    pub fn under(lease: &Value, route: &str) -> String {
        let (method, rest) = route.split_once(' ').unwrap_or((route, ""));
        format!("{method} /leases/{}/{}{rest}", text(&lease["id"]), text(&lease["generation"]))
    }

    /// A call under one generation.
    pub fn on(&self, lease: &Value, route: &str, body: Value) -> Reply {
        self.call(&Self::under(lease, route), &body)
    }

    pub fn put(&self, id: &Value, terms: &Value) -> Reply {
        self.call(&format!("PUT /leases/{}", text(id)), terms)
    }

    /// A lease with a new id.
    #[track_caller]
    pub fn acquire(&self, changes: Value) -> Value {
        self.put(&json!(unique()), &terms(changes)).ok()
    }

    /// Acquires the id of `lease` for reuse.
    #[track_caller]
    pub fn join(&self, lease: &Value, changes: Value) -> Value {
        self.put(&lease["id"], &terms(overlay(json!({ "reusable": true }), changes))).ok()
    }

    pub fn destroy(&self, lease: &Value, query: &str) -> Reply {
        self.on(lease, &format!("DELETE {query}"), Value::Null)
    }

    pub fn renew(&self, lease: &Value, query: &str) -> Reply {
        self.on(lease, &format!("POST /renew{query}"), Value::Null)
    }

    pub fn resume(&self, lease: &Value, query: &str, held: bool) -> Reply {
        self.on(lease, &format!("POST /resume{query}"), json!({ "held": held }))
    }

    pub fn keep(&self, lease: &Value, query: &str, stop_commands: bool) -> Reply {
        self.on(lease, &format!("POST /keep{query}"), json!({ "stopCommands": stop_commands }))
    }

    pub fn sleep(&self, lease: &Value) -> Reply {
        self.on(lease, "POST /sleep", json!({}))
    }

    pub fn is_asleep(&self, lease: &Value) -> bool {
        self.show(lease)["state"] == "asleep"
    }

    /// An agent's totals in the usage book.
    pub fn used_by(&self, agent: &str) -> Value {
        let report = self.get("/usage?by=agent").ok();
        let row = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == agent);
        row.map(|row| row["totals"].clone()).unwrap_or_default()
    }

    #[track_caller]
    pub fn show(&self, lease: &Value) -> Value {
        self.get(&format!("/leases/{}", text(&lease["id"]))).ok()
    }

    /// The lease, once it has ended.
    #[track_caller]
    pub fn ended(&self, lease: &Value) -> Value {
        eventually("the lease ends", || self.show(lease)["state"] == "ended");
        self.show(lease)
    }

    pub fn live_leases(&self) -> u64 {
        number(&self.get("/health").ok()["liveLeases"])
    }

    pub fn destroy_all(&self) {
        for lease in self.get("/leases?limit=1000").ok()["leases"].as_array().unwrap() {
            self.destroy(lease, "").ok();
        }
    }

    /// Starts a script in the workspace. `id` may end with a query.
    pub fn start(&self, lease: &Value, id: &str, script: &str, stdin_open: bool) -> Reply {
        let start = json!({
            "argv": ["sh", "-c", script], "cwd": lease["remoteCwd"], "timeoutMs": 600_000,
            "stdinOpen": stdin_open,
        });
        self.on(lease, &format!("PUT /commands/{id}"), start)
    }

    pub fn try_command(&self, lease: &Value) -> Reply {
        self.start(lease, &unique(), "true", false)
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, lease: &Value, script: &str) -> String {
        self.start(lease, &unique(), script, false).ran().ok()
    }

    /// Leaves a command with no client. It echoes its stdin until [`finish`](Self::finish).
    #[track_caller]
    pub fn leave(&self, lease: &Value, query: &str) -> String {
        let id = unique();
        self.start(lease, &format!("{id}{query}"), "cat", true).accepted();
        id
    }

    /// Checks that a command from [`leave`](Self::leave) still runs, and lets it end.
    #[track_caller]
    pub fn finish(&self, lease: &Value, id: &str) {
        let stdin = Self::under(lease, &format!("PUT /commands/{id}/stdin?offset=0&end=true"));
        self.send(&stdin, "alive").ok();
        let output = self.on(lease, &format!("GET /commands/{id}/output?offset=0"), Value::Null);
        assert_eq!(output.ran().ok(), "alive");
    }

    /// Whether a command has yet to end.
    #[track_caller]
    pub fn runs(&self, lease: &Value, id: &str) -> bool {
        self.on(lease, &format!("GET /commands/{id}"), Value::Null).ok()["exit"].is_null()
    }
}
