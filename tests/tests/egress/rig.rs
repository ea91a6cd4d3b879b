//! A person with a local bridge, on a machine whose proxy leads to `outside.ts`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use end_to_end::{
    Cli, DEBIAN_IMAGE, Finished, TOKEN, binary, docker_host, has_bubblewrap, has_node, has_program,
    root, signal,
};
use rustix::process::Signal;
use serde_json::json;

/// The value of the protected variable `KEY`.
pub const VALUE: &str = "npm_7Hq2Lx9TheRealValue4Zk";
/// So long that a socket's path in it would not fit.
pub const STATE: &str = "state/of-a-person-whose-home-folder-is-a-very-long-way-down-the-tree";

pub fn first_line(child: &mut Child) -> String {
    let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
    lines.expect("it printed nothing").unwrap()
}

pub struct Rig {
    pub cli: Cli,
    /// The ports of the outside: plain HTTP, which is the machine's proxy too, HTTPS and UDP.
    pub ports: [String; 3],
    /// The Docker engine, or none for bubblewrap.
    pub engine: Option<String>,
    outside: Child,
    bridge: Option<Child>,
    address: String,
}

impl Rig {
    pub fn on_bubblewrap() -> Option<Self> {
        has_bubblewrap().then(|| Self::start(None))?
    }

    pub fn on_docker() -> Option<Self> {
        Self::start(Some(docker_host()?))
    }

    /// Each that this machine has, in turn.
    pub fn each() -> impl Iterator<Item = Self> {
        [Self::on_bubblewrap, Self::on_docker].into_iter().filter_map(|start| start())
    }

    fn start(engine: Option<String>) -> Option<Self> {
        if !(has_node() && has_program("openssl") && has_program("curl")) {
            return None;
        }
        let cli = Cli::with_config(&json!({}));
        fs::create_dir(cli.path("outside")).unwrap();
        let mut outside = Command::new("node")
            .arg(root().join("tests/tests/egress/outside.ts"))
            .current_dir(cli.path("outside"))
            .env("TOKEN", VALUE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ports: Vec<_> = first_line(&mut outside).split(' ').map(String::from).collect();
        let ports = ports.try_into().unwrap();
        let address = "127.0.0.1:0".into();
        let mut rig = Self { cli, ports, engine, outside, bridge: None, address };
        rig.restart();
        Some(rig)
    }

    /// Starts the bridge, after a KILL of the one that runs.
    pub fn restart(&mut self) {
        self.stop(Signal::KILL);
        let mut bridge = Command::new(binary());
        bridge.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        bridge.env("HOME", self.cli.path("home")).env("BRIDGE_AUTH_TOKEN", TOKEN);
        bridge.args(["bridge", "--listen", &self.address, "--state-dir"]).arg(self.cli.path(STATE));
        match &self.engine {
            Some(engine) => {
                bridge.env("DOCKER_HOST", engine).args(["--default-image", DEBIAN_IMAGE])
            }
            // Never the machine's own engine.
            None => bridge
                .env("DOCKER_HOST", format!("unix://{}", self.cli.path("no-engine").display()))
                .args(["--isolation", "bubblewrap"]),
        };
        let log = File::options().create(true).append(true).open(self.cli.path("bridge.log"));
        let mut bridge = bridge
            .env("ALL_PROXY", format!("http://127.0.0.1:{}", self.ports[0]))
            .env("SSL_CERT_FILE", self.cli.path("outside/ca.crt"))
            .stdout(Stdio::piped())
            .stderr(log.unwrap())
            .spawn()
            .unwrap();
        self.address = first_line(&mut bridge).split_once("http://").unwrap().1.into();
        let url = format!("http://{}", self.address);
        let config = json!({ "bridgeBaseUrl": url, "bridgeAuthToken": TOKEN });
        fs::write(self.cli.path("config.json"), config.to_string()).unwrap();
        self.bridge = Some(bridge);
    }

    fn stop(&mut self, how: Signal) {
        if let Some(mut bridge) = self.bridge.take() {
            signal(&mut bridge, how);
            bridge.wait().unwrap();
        }
    }

    /// A new lease's id. This alone is given the value of `KEY`.
    #[track_caller]
    pub fn acquire(&self, options: &str) -> String {
        let mut command = self.cli.command(&["lease", "acquire"]);
        let done = Finished::from(
            command.args(options.split_whitespace()).env("KEY", VALUE).output().unwrap(),
        );
        assert_eq!(done.code, Some(0), "{done:#?}");
        done.stdout.trim().into()
    }

    pub fn script(&self, lease: &str, script: &str) -> Command {
        self.cli.command(&["run", "--lease", lease, "--", "sh", "-ec", script])
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, lease: &str, script: &str) -> String {
        let done = Finished::from(self.script(lease, script).output().unwrap());
        assert_eq!(done.code, Some(0), "{script}: {done:#?}");
        done.stdout
    }

    /// The host and the path of each request that got out, a line for each.
    pub fn heard(&self) -> String {
        fs::read_to_string(self.cli.path("outside/heard")).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let listed = self.cli.run(&["--json", "lease", "list"]).stdout;
        let page: serde_json::Value = serde_json::from_str(&listed).unwrap_or_default();
        for id in page["leases"].as_array().into_iter().flatten().flat_map(|it| it["id"].as_str()) {
            self.cli.run(&["lease", "destroy", id]);
        }
        self.cli.run(&["snapshot", "delete", "kept"]);
        self.stop(Signal::TERM);
        drop(self.outside.stdin.take());
        _ = self.outside.wait();
    }
}
