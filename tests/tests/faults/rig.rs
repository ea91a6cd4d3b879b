//! A worker that reaches a bridge through the fault proxy.

use end_to_end::proxy::Proxy;
use end_to_end::{Bridge, Kind, Worker};
use serde_json::{Value, json};

pub const ACQUIRE: &str = "environmentAcquireLease";
pub const EXECUTE: &str = "environmentExecute";
pub const RESUME: &str = "environmentResumeLease";
pub const RELEASE: &str = "environmentReleaseLease";
pub const DESTROY: &str = "environmentDestroyLease";

pub struct Rig {
    pub worker: Worker,
    pub proxy: Proxy,
    pub bridge: Bridge,
}

impl Rig {
    pub fn start(kind: Kind, variables: &[(&str, &str)], mut changes: Value) -> Option<Self> {
        let bridge = Bridge::start(kind, variables)?;
        let proxy = Proxy::start(&bridge.url);
        changes["bridgeBaseUrl"] = proxy.url.clone().into();
        Some(Self { worker: Worker::start(bridge.config(changes)), proxy, bridge })
    }

    pub fn with_defaults(kind: Kind) -> Option<Self> {
        Self::start(kind, &[], json!({}))
    }

    pub fn run(&mut self, lease: &Value, script: &str) -> Value {
        self.worker.call(EXECUTE, Worker::script(lease, script))
    }

    /// Starts a script, and gives its call's id once it has written something.
    pub fn begin(&mut self, lease: &Value, script: &str) -> u64 {
        let id = self.worker.send(EXECUTE, Worker::script(lease, script));
        let first = self.worker.take(|message| {
            message["id"] == id || message["paperclipInvocationId"] == format!("invocation-{id}")
        });
        assert_eq!(first["method"], "execute.log", "{first}");
        self.worker.seen.push(first);
        id
    }

    /// The result of a command, whose `execute.log` must have said just the same.
    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Value {
        let mut reply = self.worker.reply(id);
        assert!(reply.get("result").is_some(), "{reply}");
        for stream in ["stdout", "stderr"] {
            assert!(
                reply["result"][stream] == self.worker.streamed(id, stream),
                "{stream} differs"
            );
        }
        reply["result"].take()
    }

    /// The message of a call that must fail, which must be one line.
    #[track_caller]
    pub fn failure(&mut self, method: &str, params: Value) -> String {
        let message = self.worker.error(method, params)["message"].as_str().unwrap().to_owned();
        assert!(!message.contains(['\n', '<']), "{message}");
        message
    }

    /// Waits for a line of the plugin's log.
    pub fn await_log(&mut self, text: &str) {
        self.worker.take(|message| {
            message["method"] == "log"
                && message["params"]["message"].as_str().unwrap().contains(text)
        });
    }

    /// The bridge's record of a lease, fetched past the proxy.
    pub fn show(&self, lease: &Value) -> Value {
        self.bridge.cli().json(&["lease", "show", id_of(lease)])
    }

    pub fn await_sleep(&self, lease: &Value) {
        self.await_state(lease, "asleep");
    }

    /// Waits for a lease to end, and says why it did.
    pub fn await_end(&self, lease: &Value) -> Value {
        self.await_state(lease, "ended");
        self.show(lease)["endReason"].take()
    }

    fn await_state(&self, lease: &Value, state: &str) {
        end_to_end::eventually(&format!("the lease is {state}"), || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            self.show(lease)["state"] == state
        });
    }
}

pub fn id_of(lease: &Value) -> &str {
    lease["providerLeaseId"].as_str().unwrap()
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

/// The result of a command on a lease that is gone.
#[track_caller]
pub fn assert_lost(result: &Value) {
    assert_eq!(result["exitCode"], 1, "{result}");
    assert_says(result["stderr"].as_str().unwrap(), &["lease lost"]);
}
