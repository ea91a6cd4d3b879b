//! A bridge in a process of its own, on a temporary state folder.

use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};

use bridge_local::{Allowed, Isolation, Lifetime, Options, SandboxOptions};
use bridge_wire::lease::Limits;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::client::{self, Client, Reply, merged, wait_for};

pub const TOKEN: &str = "the-bridge-token";

#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub isolated: bool,
    pub token: String,
    pub lifetime: String,
    pub limits: Limits,
    pub state_dir: PathBuf,
    /// Stands for the user's home.
    pub home: PathBuf,
    /// The command line that the bridge is run under.
    pub wrapper: Vec<String>,
    #[serde(skip)]
    pub _folder: Option<std::sync::Arc<tempfile::TempDir>>,
}

pub fn bubblewrap_works() -> bool {
    let arguments =
        ["--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"];
    Command::new("bwrap").args(arguments).output().is_ok_and(|output| output.status.success())
}

/// The `main` of the bridge's process. Its first line is its URL, or why it has none.
pub fn serve() -> ExitCode {
    let setup: Setup = serde_json::from_str(&std::env::var("SETUP").unwrap()).unwrap();
    let options = Options {
        prices: Default::default(),
        listen: "127.0.0.1:0".parse().unwrap(),
        state_dir: setup.state_dir,
        certificate_dir: None,
        token: setup.token,
        second_token: Some("the-next-token".into()),
        runner: vec![std::env::current_exe().unwrap().into(), "as-runner".into()],
        isolation: if setup.isolated { Isolation::Bubblewrap } else { Isolation::None },
        limits: setup.limits,
        sandboxes: SandboxOptions {
            allowed: Allowed::Listed {
                mounts: Vec::new(),
                images: Vec::new(),
                shared_network: false,
            },
            default_image: None,
            hidden: Vec::new(),
            static_runner: &[],
        },
        lifetime: match &*setup.lifetime {
            "process" => Lifetime::Process,
            "until-empty" => Lifetime::UntilEmpty,
            _ => Lifetime::Forever,
        },
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).unwrap();
        let started = bridge_local::Bridge::start(options).await;
        let Ok(bridge) = started.inspect_err(|error| println!("{error}")) else {
            return ExitCode::FAILURE;
        };
        assert_eq!(bridge.isolation_warning().is_none(), setup.isolated);
        println!("{}", bridge.url());
        tokio::select! {
            _ = terminate.recv() => {}
            () = bridge.finished() => {}
        }
        bridge.shutdown().await;
        ExitCode::SUCCESS
    })
}

impl Setup {
    pub fn new(isolated: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        Self {
            isolated,
            token: TOKEN.into(),
            lifetime: "process".into(),
            // So that a failed test's sandboxes don't stay for long.
            limits: Limits { max_idle_ms: 300_000, ..Limits::default() },
            // Far too long for the path of a Unix socket.
            state_dir: home.join("state ".repeat(30)),
            home,
            wrapper: Vec::new(),
            _folder: Some(folder.into()),
        }
    }

    pub fn lasting(self) -> Self {
        Self { lifetime: "forever".into(), ..self }
    }

    pub fn try_start(&self) -> Result<Bridge, String> {
        let mut command = Command::new("env");
        command.args(&self.wrapper).arg(std::env::current_exe().unwrap()).arg("as-bridge");
        command
            .env("SETUP", json!(self).to_string())
            .env("HOME", &self.home)
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let line = client::first_line(&mut child);
        let headers = format!("authorization: Bearer {}\r\n", self.token);
        let address = line.trim_start_matches("http://").into();
        let current = Client { address, prefix: bridge_wire::PREFIX.into(), headers };
        let v1 = Client { prefix: bridge_wire::PREFIX_V1.into(), ..current.clone() };
        let bridge = Bridge { child, v1, current, _setup: self.clone() };
        if line.starts_with("http://") { Ok(bridge) } else { Err(line) }
    }

    pub fn start(&self) -> Bridge {
        self.try_start().unwrap()
    }

    pub fn sandbox_count(&self) -> usize {
        let places = ["sandboxes", "private"].map(|it| std::fs::read_dir(self.state_dir.join(it)));
        let found = places.into_iter().flatten().flatten().flatten();
        found.filter(|entry| entry.path().extension().is_some()).count()
    }

    pub fn wait_until_nothing_is_left(&self, daemon: &str) {
        wait_for("the sandbox's removal", || (self.sandbox_count() == 0).then_some(()));
        assert!(!client::is_sleeping(daemon));
    }
}

pub struct Bridge {
    pub child: Child,
    pub v1: Client,
    pub current: Client,
    _setup: Setup,
}

pub fn generation(number: u32) -> String {
    format!("{number:032x}")
}

pub fn wish(number: u32, more: Value) -> Value {
    let wish = json!({
        "generation": generation(number), "cwd": "/workspace/evermore", "reusable": false,
        "held": false, "keepAlive": false, "sleepAfterMs": 300_000, "saving": "never",
    });
    merged(wish, more)
}

impl Bridge {
    pub fn acquire(&self, id: &str, number: u32, more: Value) -> Reply {
        self.current.call(&format!("PUT /leases/{id}"), wish(number, more))
    }

    /// A client for the routes under one generation.
    pub fn at(&self, id: &str, number: u32) -> Client {
        self.current.under(&format!("/leases/{id}/{}", generation(number)))
    }

    /// Acquires generation 1.
    pub fn lease(&self, id: &str, more: Value) -> Client {
        self.acquire(id, 1, more).ok();
        self.at(id, 1)
    }

    pub fn destroy(&self, id: &str, number: u32) {
        self.at(id, number).call("DELETE ", json!({})).ok();
    }

    /// Waits for a lease to end, and returns why it did.
    pub fn end_reason(&self, id: &str) -> Value {
        let ended = || {
            Some(self.current.get(&format!("/leases/{id}")).ok())
                .filter(|it| it["state"] == "ended")
        };
        wait_for("the lease's end", ended)["endReason"].clone()
    }

    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        client::terminate(&mut self.child);
    }
}
