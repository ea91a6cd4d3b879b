//! A sandbox with a closed network and a server in it, and the clients that reach it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, Command, Stdio};

use end_to_end::{Cli, Finished, PATIENCE, eventually, signal};
use rustix::process::Signal;
use serde_json::Value;

pub const SERVER: &str = include_str!("server.py");

/// Dropping it destroys it.
pub struct Sandbox<'a> {
    pub cli: &'a Cli,
    pub name: &'static str,
}

impl<'a> Sandbox<'a> {
    pub fn start(cli: &'a Cli, name: &'static str) -> Self {
        cli.ok(&["lease", "acquire", "--name", name, "--network", "none"]);
        Self { cli, name }
    }

    /// With `server.py` on port 3000 of `address`, or at that path.
    pub fn serving(cli: &'a Cli, name: &'static str, address: &str) -> Self {
        let sandbox = Self::start(cli, name);
        cli.ok(&["run", "--lease", name, "--detach", "--", "python3", "-c", SERVER, name, address]);
        sandbox.sh("until [ -e listening ]; do sleep 0.05; done");
        sandbox
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.cli.ok(&["run", "--lease", self.name, "--timeout", "2m", "--", "sh", "-c", script])
    }

    /// Waits for a file to have something in it.
    pub fn file(&self, name: &str) -> String {
        self.sh(&format!("until [ -s {name} ]; do sleep 0.05; done; cat {name}"))
    }

    /// A forward from a free port to `port`, and that free port.
    pub fn forward(&self, port: u16) -> (Running, u16) {
        let ports = format!("0:{port}");
        let mut forward =
            Running::start(&mut self.cli.command(&["--json", "forward", self.name, &ports]));
        let said: Value = serde_json::from_str(&forward.line()).unwrap();
        assert_eq!(said["forwards"][0]["port"], port, "{said}");
        (forward, said["forwards"][0]["localPort"].as_u64().unwrap() as u16)
    }

    /// `program`, in the person's folder, where `ssh_config` holds what `ssh-config` prints.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> Command {
        let config = self.cli.path("ssh_config");
        if !config.exists() {
            std::fs::write(config, self.cli.ok(&["ssh-config"])).unwrap();
        }
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.cli.path("")).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.cli.path("home"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `ssh OPTIONS NAME.sandbox SCRIPT`.
    pub fn ssh(&self, options: &[&str], script: &str) -> Command {
        let mut ssh = self.tool("ssh", &["-F", "ssh_config"]);
        ssh.args(options).arg(format!("{}.sandbox", self.name));
        ssh.args(Some(script).filter(|script| !script.is_empty()));
        ssh
    }
}

impl Drop for Sandbox<'_> {
    fn drop(&mut self) {
        self.cli.run(&["lease", "destroy", self.name]);
    }
}

/// A child, which gets TERM when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn line(&mut self) -> String {
        read_until(self.0.stdout.as_mut().unwrap(), "\n")
    }

    pub fn read_until(&mut self, wanted: &str) -> String {
        read_until(self.0.stdout.as_mut().unwrap(), wanted)
    }

    pub fn complains(&mut self, wanted: &str) -> String {
        read_until(self.0.stderr.as_mut().unwrap(), wanted)
    }

    pub fn write(&mut self, text: &str) {
        self.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn code(&mut self) -> Option<i32> {
        eventually("it exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        signal(&mut self.0, Signal::TERM);
        _ = self.0.wait();
    }
}

pub fn finish(command: &mut Command) -> Finished {
    command.output().unwrap().into()
}

/// Reads no further than `wanted`.
#[track_caller]
pub fn read_until(reader: &mut impl Read, wanted: &str) -> String {
    let mut reader = BufReader::with_capacity(1, reader);
    let mut seen = Vec::new();
    while !seen.ends_with(wanted.as_bytes()) {
        let count = reader.read_until(*wanted.as_bytes().last().unwrap(), &mut seen).unwrap();
        assert!(count > 0, "it ended without {wanted:?}: {}", String::from_utf8_lossy(&seen));
    }
    String::from_utf8_lossy(&seen).into()
}

/// A connection that has given `server.py` its order.
pub fn order(port: u16, order: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // A refusal may come first, which the next read reports.
    _ = stream.write_all(format!("{order}\n").as_bytes());
    stream
}

pub fn rest(mut stream: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}

/// Sends `bytes` and a half-close, and gives all that comes back meanwhile.
pub fn exchange(stream: &TcpStream, bytes: &[u8]) -> Vec<u8> {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (&*stream).write_all(bytes).unwrap();
            stream.shutdown(Shutdown::Write).unwrap();
        });
        rest(stream).unwrap()
    })
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}
