//! The real runner, over a real socket.
#![cfg(target_os = "linux")]

#[path = "../support/client.rs"]
mod client;
mod connections;
mod holders;
mod host_name;
mod log;
mod login;
mod previews;
mod processes;
mod protocol;
mod script;
mod sftp;
mod shutdown;
mod sleep;
mod starter;

use std::path::Path;
use std::process::{Child, Command, Stdio};

use client::Client;
use rustix::process::{Pid, Signal, kill_process};

const PROGRAM: &str = env!("CARGO_BIN_EXE_evermore-runner");

struct Runner {
    child: Child,
    client: Client,
    home: tempfile::TempDir,
}

impl Runner {
    /// One that takes the machine for its sandbox.
    fn new() -> Self {
        Self::launch(&[], &[])
    }

    /// One whose sandbox is only this folder, and which shares the machine's network.
    fn in_folder(root: &Path) -> Self {
        Self::launch(&[], &["--root", root.to_str().unwrap()])
    }

    /// Starts one from a careless parent, which ignores signals and leaves a descriptor open.
    fn launch(wrapper: &[&str], options: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut child = Command::new("sh")
            .args(["-c", "trap '' INT HUP QUIT; exec \"$@\" 9</dev/null", "sh"])
            .args(wrapper)
            .args([PROGRAM, "--listen", "127.0.0.1:0"])
            .args(options)
            .env_clear()
            .envs([("EVERMORE_RUNNER_KEY", "the-key"), ("PATH", "/image/bin:/usr/bin:/bin")])
            .env("HOME", home.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let address = client::first_line(&mut child).strip_prefix("listening on ").unwrap().into();
        let headers = "evermore-runner-key: the-key\r\n".into();
        Self { child, client: Client { address, prefix: String::new(), headers }, home }
    }

    fn signal(&mut self, signal: Signal) {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Sends a start once, whatever the answer.
    fn try_start(&self, id: &str, start: serde_json::Value) -> client::Reply {
        let start = client::merged(serde_json::json!({ "timeoutMs": 600_000 }), start);
        self.send(&format!("PUT /commands/{id}"), start.to_string().as_bytes())
    }

    fn control(&self, id: &str, key: &str, control: serde_json::Value) -> client::Reply {
        let body = client::merged(serde_json::json!({ "key": key }), control);
        self.call(&format!("POST /commands/{id}/control"), body)
    }
}

/// Whether a wrapper that begins with bubblewrap works here, as it must in CI.
fn works(wrapper: &[&str]) -> bool {
    let tried = Command::new(wrapper[0]).args(&wrapper[1..]).arg("true").status();
    let works = tried.is_ok_and(|status| status.success());
    if !works {
        assert!(std::env::var_os("CI").is_none(), "bubblewrap does not work here");
        eprintln!("skipped: bubblewrap does not work here");
    }
    works
}

impl std::ops::Deref for Runner {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.signal(Signal::INT);
        self.child.wait().unwrap();
    }
}
