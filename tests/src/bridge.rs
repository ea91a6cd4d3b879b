//! A real bridge in a process of its own, on loopback.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use host_harness::{Environment, Provider, Scope};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Cli, binary, has_bubblewrap, has_node, overlay, root, signal};

pub const TOKEN: &str = "test-token-5f1c0b7e9a3d4c62";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The local bridge without isolation, which runs anywhere.
    Plain,
    /// The local bridge under bubblewrap.
    Isolated,
    /// The template on workerd.
    Workerd,
    /// The stand-in for the 0.1 bridge.
    V1,
    /// Cloudflare's stock bridge, with stand-in containers.
    Stock,
}

impl Kind {
    /// Whether a Node script serves it, which has a control port and ends its own sandboxes.
    fn is_on_node(self) -> bool {
        !matches!(self, Self::Plain | Self::Isolated)
    }
}

/// Dropping it destroys its leases and stops it.
pub struct Bridge {
    pub url: String,
    kind: Kind,
    variables: Vec<(String, String)>,
    folder: TempDir,
    process: Child,
    /// Where faults are played; see the `serve.ts` in `tests/workerd` or `tests/older-bridges`.
    control: Option<String>,
}

impl Bridge {
    pub fn plain() -> Self {
        Self::start(Kind::Plain, &[]).unwrap()
    }

    /// None if this machine can't run that kind. `variables` are such as `LEASE_HOLD`.
    pub fn start(kind: Kind, variables: &[(&str, &str)]) -> Option<Self> {
        if kind != Kind::Plain && !has_bubblewrap() || kind.is_on_node() && !has_node() {
            return None;
        }
        let variables: Vec<_> =
            variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let folder = tempfile::tempdir().unwrap();
        let (process, url, control) = spawn(kind, &variables, folder.path(), "127.0.0.1:0");
        Some(Self { url, kind, variables, folder, process, control })
    }

    /// The local bridge's state folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    /// The smallest config for it, with `changes` laid over that.
    pub fn config(&self, changes: Value) -> Value {
        overlay(json!({ "bridgeBaseUrl": self.url, "bridgeAuthToken": TOKEN }), changes)
    }

    pub fn cli(&self) -> Cli {
        Cli::with_config(&self.config(json!({})))
    }

    /// The real component, pointed at it.
    pub fn environment(&self, changes: Value) -> Environment {
        Environment::new(
            &Provider::builtin().unwrap(),
            &self.config(changes),
            Scope { environment_id: "test".into(), ..Scope::default() },
        )
    }

    /// KILLs the local bridge and starts it again, or redeploys the Worker.
    pub fn restart(&mut self) {
        if self.kind == Kind::Workerd {
            self.play("/redeploy");
            return;
        }
        self.restart_after(|_| {});
    }

    /// The same, with one more variable.
    pub fn restart_with(&mut self, name: &str, value: &str) {
        if self.kind == Kind::Workerd {
            self.play_with("/redeploy", json!({ name: value }).to_string());
            return;
        }
        self.variables.push((name.into(), value.into()));
        self.restart();
    }

    /// KILLs the local bridge, lets `meanwhile` at its state folder, and starts it again.
    pub fn restart_after(&mut self, meanwhile: impl FnOnce(&Path)) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        meanwhile(self.folder.path());
        self.process = spawn(
            self.kind,
            &self.variables,
            self.folder.path(),
            self.url.trim_start_matches("http://"),
        )
        .0;
    }

    /// Posts to the control port, and gives its counts of containers.
    pub fn play(&self, fault: &str) -> Value {
        self.play_with(fault, String::new())
    }

    fn play_with(&self, fault: &str, body: String) -> Value {
        let url =
            format!("{}{fault}", self.control.as_ref().expect("the local bridge plays no faults"));
        let method = if matches!(fault, "/counts" | "/snapshots") {
            reqwest::Method::GET
        } else {
            reqwest::Method::POST
        };
        let send = async {
            reqwest::Client::builder()
                .no_proxy()
                .build()?
                .request(method, url)
                .body(body)
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await
        };
        // On a thread of its own, so that a test may or may not be async.
        let run = || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(send)
        };
        serde_json::from_slice(
            &std::thread::scope(|scope| scope.spawn(run).join().unwrap()).unwrap(),
        )
        .unwrap()
    }

    /// The ids of its live leases.
    pub fn leases(&self) -> Vec<String> {
        ids(&self.cli().json(&["lease", "list", "--limit", "1000"]))
    }
}

fn ids(page: &Value) -> Vec<String> {
    page["leases"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|lease| lease["id"].as_str().unwrap().into())
        .collect()
}

fn spawn(
    kind: Kind,
    variables: &[(String, String)],
    folder: &Path,
    listen: &str,
) -> (Child, String, Option<String>) {
    let mut command = Command::new(if kind.is_on_node() { Path::new("node") } else { binary() });
    match kind {
        Kind::Plain => command
            .args(["bridge", "--isolation", "none", "--state-dir"])
            .arg(folder)
            .stderr(Stdio::null()),
        Kind::Isolated => {
            command.args(["bridge", "--isolation", "bubblewrap", "--state-dir"]).arg(folder)
        }
        Kind::Workerd => command
            .arg(root().join("tests/workerd/serve.ts"))
            .args(["--until-stdin-ends", "--runner-arg", "runner", "--runner"])
            .arg(binary()),
        Kind::V1 | Kind::Stock => command.arg(root().join("tests/older-bridges/serve.ts")).args([
            "--until-stdin-ends",
            "--kind",
            if kind == Kind::V1 { "0.1" } else { "stock" },
        ]),
    };
    command
        .args(["--listen", listen])
        .env("BRIDGE_AUTH_TOKEN", TOKEN)
        .envs(variables.iter().cloned());
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
    let mut next_url = || {
        lines
            .next()
            .expect("the bridge did not start")
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
            .to_owned()
    };
    let url = next_url();
    let control = kind.is_on_node().then(next_url);
    (process, url, control)
}

impl Drop for Bridge {
    fn drop(&mut self) {
        // A local bridge's sandboxes are meant to outlive it.
        if !self.kind.is_on_node() {
            let cli = self.cli();
            let page = serde_json::from_str(
                &cli.run(&["--json", "lease", "list", "--limit", "1000"]).stdout,
            )
            .unwrap_or_default();
            ids(&page).iter().for_each(|id| drop(cli.run(&["lease", "destroy", "--force", id])));
        }
        signal(&mut self.process, Signal::TERM);
        _ = self.process.wait();
    }
}
