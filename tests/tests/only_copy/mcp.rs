//! The least of an MCP client, whose server can be signalled at any moment.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::desk::Desk;

pub struct Session {
    pub server: Child,
    pub instructions: String,
    replies: BufReader<ChildStdout>,
}

impl Session {
    pub fn start(desk: &Desk, options: &[&str]) -> Self {
        let mut command = desk.command(&[&["mcp"], options].concat());
        let mut server = command.stdin(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut session = Self { server, replies, instructions: String::new() };
        let client = json!({ "name": "test", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        session.send(json!({ "id": 0, "method": "initialize", "params": params }));
        session.instructions = session.result()["instructions"].as_str().unwrap().into();
        session.send(json!({ "method": "notifications/initialized" }));
        session
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) {
        let params = json!({ "name": tool, "arguments": arguments });
        self.send(json!({ "id": fastrand::u32(1..), "method": "tools/call", "params": params }));
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        self.begin(tool, arguments);
        self.result()["content"][0]["text"].as_str().unwrap().into()
    }

    /// Closes its input, as a client does that quits, and gives what it said on stderr.
    pub fn leave(self) -> String {
        String::from_utf8(self.server.wait_with_output().unwrap().stderr).unwrap()
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn result(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }
}
