//! `host-harness worker`, driven over stdio from one thread.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// Dropping it destroys its leases.
pub struct Worker {
    pub process: Child,
    config: Value,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    leases: Vec<Value>,
}

impl Worker {
    pub fn start(harness: &Path, config: Value) -> Result<Self> {
        let mut process = Command::new(harness)
            .arg("worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (stdin, stdout) =
            process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        Ok(Self {
            process,
            config,
            stdin,
            stdout: BufReader::with_capacity(1 << 16, stdout),
            leases: Vec::new(),
        })
    }

    /// A request's line, made ahead so that making it is not timed.
    pub fn line(&self, method: &str, mut params: Value) -> String {
        params["config"] = self.config.clone();
        params["environmentId"] = "benchmark".into();
        format!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params, "paperclipInvocation": { "id": "call" } })
        )
    }

    pub fn execute_line(&self, lease: &Value, argv: &[&str]) -> String {
        self.line(
            "environmentExecute",
            json!({ "lease": lease, "command": argv[0], "args": argv[1..] }),
        )
    }

    pub fn send(&mut self, lines: &str) -> Result<()> {
        Ok(self.stdin.write_all(lines.as_bytes())?)
    }

    pub fn message(&mut self) -> Result<Value> {
        let mut line = String::new();
        self.stdout.read_line(&mut line)?;
        serde_json::from_str(&line).context("the worker has gone")
    }

    /// The next result, which must be a success.
    pub fn result(&mut self) -> Result<Value> {
        loop {
            let mut message = self.message()?;
            if message.get("method").is_none() {
                let succeeded = message
                    .get("result")
                    .is_some_and(|result| result.get("exitCode").is_none_or(|code| code == 0));
                ensure!(succeeded, "a call failed: {message}");
                return Ok(message["result"].take());
            }
        }
    }

    pub fn ask(&mut self, line: &str) -> Result<Value> {
        self.send(line)?;
        self.result()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.ask(&self.line(method, params))
    }

    pub fn execute(&mut self, lease: &Value, argv: &[&str]) -> Result<Value> {
        self.ask(&self.execute_line(lease, argv))
    }

    pub fn acquire(&mut self) -> Result<Value> {
        let lease = self.call("environmentAcquireLease", json!({ "runId": "benchmark" }))?;
        self.leases.push(lease.clone());
        Ok(lease)
    }

    pub fn destroy_leases(&mut self) {
        for lease in std::mem::take(&mut self.leases) {
            _ = self.call("environmentDestroyLease", json!({ "providerLeaseId": lease["providerLeaseId"], "leaseMetadata": lease["metadata"] }));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.destroy_leases();
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
