//! `host-harness worker`, driven over stdio as the host drives it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::{PATIENCE, binary, overlay};

/// Dropping it KILLs it.
pub struct Worker {
    pub process: Child,
    /// Laid under the parameters of every environment method.
    pub config: Value,
    /// What has been read and not taken: notifications, and replies to other calls.
    pub seen: Vec<Value>,
    messages: Receiver<Value>,
    next_id: u64,
}

impl Worker {
    /// Starts it with no `HOME`, as the host does.
    pub fn start(config: Value) -> Self {
        Self::from_command(Command::new(binary()).arg("worker").env_clear(), config)
    }

    pub fn from_command(command: &mut Command, config: Value) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| {
                assert!(!line.contains(['\u{2028}', '\u{2029}']), "the host would split this line");
                sender.send(serde_json::from_str(&line).expect("stdout has only JSON"))
            })
        });
        Self { process, config, seen: Vec::new(), messages, next_id: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.process.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Sends a request, and gives its id. Its invocation's id is `invocation-ID`.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        let all = overlay(
            json!({ "driverKey": "cloudflare", "companyId": "company", "environmentId": "environment", "config": self.config }),
            params,
        );
        let invocation = json!({ "id": format!("invocation-{}", self.next_id), "scope": {} });
        let request = json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": all, "paperclipInvocation": invocation });
        self.write(format!("{request}\n").as_bytes());
        self.next_id
    }

    /// Takes the first message that `wanted` accepts, waiting for one if need be.
    pub fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.seen.iter().position(&wanted) {
            return self.seen.remove(index);
        }
        loop {
            match self.messages.recv_timeout(PATIENCE).expect("the worker says no more") {
                message if wanted(&message) => return message,
                message => self.seen.push(message),
            }
        }
    }

    /// The whole reply to a request.
    pub fn reply(&mut self, id: u64) -> Value {
        self.take(|message| message["id"] == id)
    }

    /// The result of a call that must succeed.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut reply = self.reply(id);
        assert!(reply.get("result").is_some(), "{method}: {reply}");
        reply["result"].take()
    }

    /// The error of a call that must fail.
    #[track_caller]
    pub fn error(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut reply = self.reply(id);
        assert!(reply.get("error").is_some(), "{method}: {reply}");
        reply["error"].take()
    }

    pub fn acquire(&mut self) -> Value {
        self.call("environmentAcquireLease", json!({ "runId": "run" }))
    }

    /// The parameters that run `script` on `lease`.
    pub fn script(lease: &Value, script: &str) -> Value {
        json!({ "lease": lease, "command": "sh", "args": ["-c", script] })
    }

    /// The parameters that name `lease` to resume, release or destroy.
    pub fn naming(lease: &Value) -> Value {
        json!({ "providerLeaseId": lease["providerLeaseId"], "leaseMetadata": lease["metadata"] })
    }

    /// All that `execute.log` has said on `stream` for the request `id`, and has not been taken.
    pub fn streamed(&self, id: u64, stream: &str) -> String {
        let chunks = self.seen.iter().filter(|message| {
            message["paperclipInvocationId"] == format!("invocation-{id}")
                && message["params"]["stream"] == stream
        });
        chunks.map(|message| message["params"]["chunk"].as_str().unwrap()).collect()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
