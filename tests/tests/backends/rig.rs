//! `host-harness bridge` with a back end of the test's choosing, spoken to in plain HTTP.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use end_to_end::{BUSYBOX_IMAGE, Cli, TOKEN, binary, docker_host, has_bubblewrap};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::{Value, json};

use crate::client::{self, Client, Reply, merged, wait_for};

const NOBODY: u32 = 65534;

/// The generation of the lease, or the key of the snapshot, that has this name.
pub fn generation(name: &str) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(name)).repeat(2)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Bubblewrap,
    Docker,
}

/// Runs `test` on each back end that this machine has.
pub fn on_each(test: impl Fn(Rig)) {
    for rig in [Backend::Bubblewrap, Backend::Docker].into_iter().filter_map(Rig::new) {
        println!("on {:?}", rig.backend);
        test(rig);
    }
}

pub struct Rig {
    pub backend: Backend,
    pub cli: Cli,
    pub flags: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// The group with which the bridge runs as `nobody`, if it does.
    ordinary_group: Option<u32>,
    bridge: Option<(Child, Client)>,
}

impl Rig {
    pub fn new(backend: Backend) -> Option<Self> {
        let cli = Cli::default();
        let (flags, engine) = match backend {
            Backend::Docker => (["--default-image", BUSYBOX_IMAGE], docker_host()?.to_string()),
            // Never the machine's own engine.
            Backend::Bubblewrap => (
                has_bubblewrap().then_some(["--isolation", "bubblewrap"])?,
                format!("unix://{}", cli.path("no-engine.sock").display()),
            ),
        };
        let flags = flags.map(String::from).into();
        let variables = vec![("DOCKER_HOST".into(), engine)];
        Some(Self { backend, cli, flags, variables, ordinary_group: None, bridge: None })
    }

    /// Has the bridge run as a user who is not root.
    pub fn become_ordinary(&mut self) {
        if geteuid().is_root() {
            // That user may have no way to the binary where it is.
            let script = r#"chown -R "$1" .; ln "$0" program 2> /dev/null || cp "$0" program"#;
            let mut sh = Command::new("sh");
            sh.args(["-ec", script]).arg(binary()).arg(NOBODY.to_string());
            assert!(sh.current_dir(self.cli.path("")).status().unwrap().success());
            let socket = std::fs::metadata(self.variables[0].1.trim_start_matches("unix://"));
            self.ordinary_group = Some(socket.map_or(NOBODY, |it| it.gid()));
        }
    }

    /// Makes a folder in the test's own, with a file `name` that holds its name.
    pub fn folder(&self, name: &str) -> String {
        let path = self.cli.path(name);
        std::fs::create_dir_all(&path).unwrap();
        std::fs::write(path.join("name"), name).unwrap();
        path.canonicalize().unwrap().display().to_string()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.cli.command(arguments);
        if let Some(group) = self.ordinary_group {
            let usual = std::mem::replace(&mut command, Command::new(self.cli.path("program")));
            let variables = usual.get_envs().filter_map(|(name, value)| Some((name, value?)));
            command.args(arguments).env_clear().envs(variables).current_dir(self.cli.path(""));
            command.uid(NOBODY).gid(group).stdin(Stdio::null()).stdout(Stdio::piped());
        }
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn bridge_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(&["bridge", "--state-dir", "state"]);
        command.args(&self.flags).args(flags).env("BRIDGE_AUTH_TOKEN", TOKEN);
        command
    }

    /// Starts the bridge, after a KILL of the one that runs.
    pub fn start(&mut self, flags: &[&str]) {
        self.kill();
        let mut child = self.bridge_command(flags).stderr(Stdio::null()).spawn().unwrap();
        let line = client::first_line(&mut child);
        let client = Client {
            address: line.split_once("http://").expect("the bridge did not start").1.into(),
            prefix: bridge_wire::PREFIX.into(),
            headers: format!("authorization: Bearer {TOKEN}\r\n"),
        };
        self.bridge = Some((child, client));
    }

    pub fn kill(&mut self) {
        if let Some((mut child, _)) = self.bridge.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn client(&self) -> &Client {
        &self.bridge.as_ref().unwrap().1
    }

    pub fn acquire(&self, id: &str, spec: Value) -> Reply {
        self.acquire_with(id, json!({ "spec": spec }))
    }

    /// `more` is laid over the request.
    pub fn acquire_with(&self, id: &str, more: Value) -> Reply {
        let acquire = json!({
            "generation": generation(id), "cwd": "/workspace", "reusable": false, "held": false,
            "keepAlive": false, "sleepAfterMs": 300_000, "saving": "never",
        });
        self.client().call(&format!("PUT /leases/{id}"), merged(acquire, more))
    }

    /// The message of a refusal of this spec.
    #[track_caller]
    pub fn refusal(&self, spec: Value) -> String {
        let body = self.acquire(&format!("refused-{}", client::unique()), spec).json();
        assert!(
            matches!(body["error"].as_str(), Some("unsupported" | "invalid_request")),
            "{body}"
        );
        format!("{}; {}", body["message"].as_str().unwrap(), body["hint"].as_str().unwrap_or(""))
    }

    pub fn at(&self, id: &str) -> Client {
        self.client().under(&format!("/leases/{id}/{}", generation(id)))
    }

    #[track_caller]
    pub fn lease(&self, id: &str, spec: Value) -> Client {
        self.acquire(id, spec).ok();
        self.at(id)
    }

    pub fn destroy(&self, id: &str) {
        self.at(id).call("DELETE ", json!({})).ok();
    }

    /// Waits for a lease to end, and returns what the bridge gives as the cause.
    pub fn end_cause(&self, id: &str) -> String {
        let ended = || {
            Some(self.client().get(&format!("/leases/{id}")).ok())
                .filter(|it| it["state"] == "ended")
        };
        wait_for("the lease's end", ended)["endCause"].as_str().unwrap_or_default().into()
    }

    pub fn sandbox_folders(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.cli.path("state/sandboxes")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// The keepers of this test's sandboxes.
    pub fn keepers(&self) -> Vec<Pid> {
        let wanted = format!("\0--keep\0{}/", self.cli.path("").canonicalize().unwrap().display());
        processes(|line| line.contains(&wanted))
    }

    #[track_caller]
    pub fn docker(&self, arguments: &[&str]) -> String {
        let mut docker = Command::new("docker");
        let output = docker.envs(self.variables.iter().cloned()).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The containers, running or not, of this test's sandboxes.
    pub fn containers(&self) -> usize {
        let labels =
            self.docker(&["ps", "--all", "--format", r#"{{.Label "host-harness.sandbox"}}"#]);
        let ours = self.cli.path("").canonicalize().unwrap();
        labels.lines().filter(|label| Path::new(label).starts_with(&ours)).count()
    }
}

/// The processes whose command line, with its NULs, is `wanted`.
fn processes(wanted: impl Fn(&str) -> bool) -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let found = entries.filter_map(|entry| {
        let line = std::fs::read(entry.path().join("cmdline")).ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        wanted(&String::from_utf8_lossy(&line)).then_some(pid)
    });
    found.collect()
}

fn status_field(pid: Pid, name: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().into()
}

pub fn parent_of(pid: Pid) -> Pid {
    let parent = Pid::from_raw(status_field(pid, "PPid:").trim().parse().unwrap());
    parent.filter(|parent| !parent.is_init()).unwrap()
}

/// Whether a signal has stopped the process that [`Client::leave_a_daemon`] left.
pub fn is_stopped(daemon: &str) -> bool {
    let pid = processes(|line| line == format!("sleep\0{daemon}\0"))[0];
    status_field(pid, "State:").contains("stopped")
}

/// The runner above the process that [`Client::leave_a_daemon`] left.
pub fn runner_above(daemon: &str) -> Pid {
    let mut pid = processes(|line| line == format!("sleep\0{daemon}\0"))[0];
    while !status_field(pid, "NSpid:").ends_with("\t1") {
        pid = parent_of(pid);
    }
    let line = std::fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).unwrap();
    assert!(line.starts_with(b"/.evermore/runner\0"));
    pid
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
        self.keepers().into_iter().for_each(|pid| _ = kill_process(pid, Signal::TERM));
        wait_for("the keepers' exit", || self.keepers().is_empty().then_some(()));
    }
}
