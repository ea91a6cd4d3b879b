//! OpenSSH as a peer: a real sshd on loopback, and one open connection that every client shares.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rustix::process::geteuid;
use tempfile::TempDir;

use super::programs::{Running, direct, has, in_memory, located};
use super::relay::Relay;

const SSHD: &str = "/usr/sbin/sshd";
/// A client whose master has gone must fail, and not connect for itself.
const CLIENT: [&str; 5] = ["-F", "none", "-q", "-o", "ProxyCommand=false"];

pub struct Ssh {
    _master: Running,
    socket: String,
    /// The login's home, where scripts run. It has no profile to slow them.
    pub home: TempDir,
}

impl Ssh {
    pub fn is_installed() -> bool {
        has("ssh", "openssh-client") && has(SSHD, "openssh-server")
    }

    /// On loopback, with nothing in between.
    pub fn near() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        Self::connect(&format!("http://{}", listener.local_addr()?), listener)
    }

    pub fn behind(round_trip: Duration) -> Result<(Self, Relay)> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let relay = Relay::start(&listener.local_addr()?.to_string(), round_trip)?;
        Ok((Self::connect(&relay.url, listener)?, relay))
    }

    /// Connects by way of `url` to an sshd for this one connection, which takes only a new key.
    fn connect(url: &str, listener: TcpListener) -> Result<Self> {
        let home = in_memory()?;
        let key = home.path().join("key");
        direct(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key))?;
        if geteuid().is_root() {
            fs::create_dir_all("/run/sshd")?;
        }
        let mut sshd = located(SSHD)?;
        sshd.args(["-i", "-f", "/dev/null", "-o", "StrictModes no", "-h"]).arg(&key);
        sshd.args(["-o", "AuthenticationMethods publickey", "-o", "PermitUserRC no"]);
        sshd.arg("-o").arg(format!("AuthorizedKeysFile {}.pub", key.display()));
        sshd.arg("-o").arg(format!("SetEnv HOME={}", home.path().display()));
        thread::spawn(move || {
            let (stream, _) = listener.accept()?;
            stream.set_nodelay(true)?;
            sshd.stdin(OwnedFd::from(stream.try_clone()?)).stdout(OwnedFd::from(stream)).status()
        });

        let socket = format!("{}/master", home.path().display());
        let mut master = located("ssh")?;
        master.args(["-F", "none", "-q", "-M", "-S", &socket, "-c", "aes128-gcm@openssh.com"]);
        master.args(["-o", "StrictHostKeyChecking no", "-o", "UserKnownHostsFile /dev/null"]);
        master.arg("-i").arg(&key).env_remove("SSH_AUTH_SOCK");
        let (master, _) = Running::start(master.arg(url.replace("http", "ssh")).arg("echo; cat"))?;
        Ok(Self { _master: master, socket, home })
    }

    /// `ssh OPTIONS box`, to which a command may be added.
    pub fn command(&self, options: &[&str]) -> Result<Command> {
        let mut ssh = located("ssh")?;
        ssh.args(CLIENT).args(["-S", &self.socket]).args(options).arg("127.0.0.1");
        Ok(ssh)
    }

    pub fn script(&self, script: &str) -> Result<Command> {
        let mut ssh = self.command(&[])?;
        ssh.arg(format!("cd && {script}"));
        Ok(ssh)
    }

    /// Makes the folder `name` in the home a copy of `folder`.
    pub fn rsync(&self, folder: &TempDir, name: &str) -> Result<Command> {
        let mut rsync = located("rsync")?;
        rsync.args(["--archive", "--delete", "--rsh"]);
        rsync.arg(format!("ssh {} -S {}", CLIENT.join(" "), self.socket));
        rsync.arg(format!("{}/", folder.path().display()));
        rsync.arg(format!("127.0.0.1:{}/{name}", self.home.path().display()));
        Ok(rsync)
    }
}
