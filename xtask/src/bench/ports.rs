//! A forward, against `ssh -L` to a real sshd over the same delayed link. Both rigs' sandboxes have
//! this machine's network, so both tunnels lead to one server, which runs in the sandbox.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;

use super::relay::{self, Relay};
use super::report::{ratio, row, sample, timed};
use super::rig::{Rig, config, direct, memory_mib};

const SSHD: &str = "/usr/sbin/sshd";
const SERVER: &str = include_str!("ports.py");
const LEASE: &str = "ports";
const CONNECTIONS: usize = 200;

/// The first byte of a connection, which tells [`SERVER`] what to do.
const SEND: u8 = b's';
const RECEIVE: u8 = b'r';
const ECHO: u8 = b'e';

pub fn measure(rig: &Rig, round_trip: Duration, scale: usize) -> Result<()> {
    let bytes = (scale as u64) << 27;
    let link = Relay::start(&rig.url, round_trip)?;
    let path = rig.scratch.path().join("ports.json");
    std::fs::write(&path, config(&link.url).to_string())?;
    let harness = |arguments: &[&str]| {
        let mut command = Command::new(&rig.harness);
        command.arg("--config").arg(&path).args(arguments);
        command
    };
    direct(&mut harness(&["lease", "acquire", "--name", LEASE]))?;
    let measured = (|| {
        let mut run = harness(&["run", "--lease", LEASE, "--", "python3", "-c", SERVER]);
        let (process, line) = start(run.arg((bytes >> 20).to_string()).stderr(Stdio::null()))?;
        let server = Listening { process, port: line.parse()? };
        let forward = || {
            let ports = format!("0:{}", server.port);
            let (process, line) = start(&mut harness(&["--json", "forward", LEASE, &ports]))?;
            let port = serde_json::from_str::<Value>(&line)?["forwards"][0]["localPort"].as_u64();
            anyhow::Ok(Listening { process, port: port.context("no port was printed")? as u16 })
        };
        speed(rig, &forward()?, server.port, round_trip, bytes)?;
        latency(rig, &forward()?, round_trip)?;
        memory(rig, &forward()?)
    })();
    direct(&mut harness(&["lease", "destroy", LEASE])).and(measured)
}

fn speed(rig: &Rig, ours: &Listening, server: u16, round_trip: Duration, bytes: u64) -> Result<()> {
    if !Path::new(SSHD).exists() {
        eprintln!("SKIPPED  a forward against `ssh -L`: run `apt install openssh-server`");
        return Ok(());
    }
    let theirs = Listening::over_ssh(rig.scratch.path(), server, round_trip)?;
    for (way, order, sent) in [("down", SEND, 0), ("up", RECEIVE, bytes)] {
        let transfer = |tunnel: &Listening| {
            timed(|| {
                let mut stream = tunnel.open(order)?;
                io::copy(
                    &mut io::repeat(7).take(sent),
                    &mut io::BufWriter::with_capacity(1 << 20, &stream),
                )?;
                stream.shutdown(Shutdown::Write)?;
                let received = io::copy(&mut stream, &mut io::sink())?;
                ensure!(received == (bytes - sent).max(1), "{received} bytes came");
                Ok(())
            })
        };
        let work = format!("{} MiB {way} a forward, against `ssh -L`", bytes >> 20);
        let samples = sample(3, || transfer(ours), || transfer(&theirs))?;
        ratio(&rig.name(&work), &samples, rig.local_target(1.0));
    }
    Ok(())
}

fn latency(rig: &Rig, ours: &Listening, round_trip: Duration) -> Result<()> {
    let (stream, mut bare) = (ours.open(ECHO)?, relay::echo(round_trip)?);
    ping(&stream, 1)?;
    let samples = sample(50, || timed(|| ping(&stream, 1)), || timed(&mut bare))?;
    ratio(&rig.name("a request on an open connection, in round trips"), &samples, Some(1.2));
    Ok(())
}

fn memory(rig: &Rig, ours: &Listening) -> Result<()> {
    let streams = (0..CONNECTIONS).map(|_| ours.open(ECHO)).collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let pings = Vec::from_iter(streams.iter().map(|it| scope.spawn(|| ping(it, 16 << 10))));
        pings.into_iter().try_for_each(|ping| ping.join().ok().context("a client panicked")?)
    })?;
    let mib = |field| memory_mib(&ours.process, field).context("the forward has exited");
    // `VmRSS` counts the component's one shared image again for each connection.
    let (own, shown) = (mib("RssAnon")? + mib("RssFile")?, format!("RSS {:.0} MiB", mib("VmRSS")?));
    let work = format!("a forward's memory with {CONNECTIONS} connections, less repeated pages");
    row(&rig.name(&work), &shown, "", own, " MiB", Some(100.0));
    Ok(())
}

fn ping(mut stream: &TcpStream, length: usize) -> Result<()> {
    let mut bytes = vec![b'?'; length];
    stream.write_all(&bytes)?;
    Ok(stream.read_exact(&mut bytes)?)
}

/// Starts a program, and waits for its first line.
fn start(command: &mut Command) -> Result<(Child, String)> {
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let line = BufReader::new(process.stdout.as_mut().context("no stdout")?).lines().next();
    let line = line.with_context(|| format!("{command:?} printed nothing"))??;
    Ok((process, line))
}

/// A process that listens on `port`, until this is dropped.
struct Listening {
    process: Child,
    port: u16,
}

impl Listening {
    /// Through an sshd for this one connection, which takes only a key that is made here.
    fn over_ssh(folder: &Path, server: u16, round_trip: Duration) -> Result<Self> {
        let key = folder.join("key");
        direct(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key))?;
        if geteuid().is_root() {
            std::fs::create_dir_all("/run/sshd")?;
        }
        let mut sshd = Command::new(SSHD);
        sshd.args(["-i", "-f", "/dev/null", "-o", "StrictModes no", "-h"]).arg(&key);
        sshd.args(["-o", "AuthenticationMethods publickey", "-o"]);
        sshd.arg(format!("AuthorizedKeysFile {}.pub", key.display()));
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?.to_string();
        thread::spawn(move || {
            let (stream, _) = listener.accept()?;
            stream.set_nodelay(true)?;
            sshd.stdin(OwnedFd::from(stream.try_clone()?)).stdout(OwnedFd::from(stream)).status()
        });
        let link = Relay::start(&address, round_trip)?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "none", "-q", "-o", "StrictHostKeyChecking no", "-i"]).arg(&key);
        ssh.args(["-o", "UserKnownHostsFile /dev/null", "-o", "ExitOnForwardFailure yes"]);
        ssh.args(["-L", &format!("127.0.0.1:{port}:127.0.0.1:{server}")]);
        ssh.arg(link.url.replace("http", "ssh")).arg("echo up; cat").env_remove("SSH_AUTH_SOCK");
        Ok(Self { process: start(&mut ssh)?.0, port })
    }

    fn open(&self, order: u8) -> Result<TcpStream> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_nodelay(true)?;
        stream.write_all(&[order])?;
        Ok(stream)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        // It has not been waited for, so the id is still its own.
        _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        _ = self.process.wait();
    }
}
