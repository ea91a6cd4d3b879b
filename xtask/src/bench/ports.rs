//! A forward, against `ssh -L` to a real sshd over the same delayed link.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::client::Client;
use super::programs::{Running, direct, located};
use super::relay::{self, Relay};
use super::report::{own_memory, ratio, sample, timed};
use super::rig::Rig;
use super::ssh::Ssh;

const SERVER: &str = include_str!("ports.py");
const CONNECTIONS: usize = 200;

/// The first byte of a connection, which tells [`SERVER`] what to do.
const SEND: u8 = b's';
const RECEIVE: u8 = b'r';
const ECHO: u8 = b'e';

pub fn measure(rig: &Rig, round_trip: Duration, scale: usize) -> Result<()> {
    let bytes = (scale as u64) << 27;
    let client = Client::of(&rig.harness, &Relay::start(&rig.url, round_trip)?.url)?;
    let lease = client.acquire()?;
    let mut run = lease.run(&["--", "python3", "-c", SERVER, &(bytes >> 20).to_string()])?;
    let (_server, port) = Running::start(run.stderr(Stdio::null()))?;
    let forward = || {
        let mut forward =
            client.command(&["--json", "forward", &lease.id, &format!("0:{port}")])?;
        let (process, line) = Running::start(&mut forward)?;
        let local = serde_json::from_str::<Value>(&line)?["forwards"][0]["localPort"].as_u64();
        anyhow::Ok((process, local.context("no port was printed")? as u16))
    };
    let (process, local) = forward()?;
    if Ssh::is_installed() {
        speed(rig, local, round_trip, bytes)?;
    }
    latency(rig, local, round_trip)?;
    drop(process);
    let (process, local) = forward()?;
    memory(rig, &process, local)
}

fn speed(rig: &Rig, ours: u16, round_trip: Duration, bytes: u64) -> Result<()> {
    let (ssh, _) = Ssh::behind(round_trip)?;
    // The sandbox's server is in a network of its own, so ssh is given another.
    let mut python = located("python3")?;
    let (_server, server) = Running::start(
        python.args(["-c", SERVER, &(bytes >> 20).to_string()]).stderr(Stdio::null()),
    )?;
    let theirs = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let ports = format!("127.0.0.1:{theirs}:127.0.0.1:{server}");
    direct(&mut ssh.command(&["-O", "forward", "-L", &ports])?)?;
    for (way, order, sent) in [("down", SEND, 0), ("up", RECEIVE, bytes)] {
        let transfer = |tunnel| {
            timed(|| {
                let mut stream = open(tunnel, order)?;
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
        let samples = sample(2, || transfer(ours), || transfer(theirs))?;
        ratio(&rig.name(&work), &samples, rig.local_target(1.0));
    }
    Ok(())
}

fn latency(rig: &Rig, ours: u16, round_trip: Duration) -> Result<()> {
    let stream = open(ours, ECHO)?;
    let mut bare = relay::echo(round_trip)?;
    ping(&stream, 1)?;
    let samples = sample(50, || timed(|| ping(&stream, 1)), || timed(&mut bare))?;
    ratio(&rig.name("a request on an open connection, in round trips"), &samples, Some(1.2));
    Ok(())
}

fn memory(rig: &Rig, forward: &Running, port: u16) -> Result<()> {
    let streams = (0..CONNECTIONS).map(|_| open(port, ECHO)).collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let pings = Vec::from_iter(streams.iter().map(|it| scope.spawn(|| ping(it, 16 << 10))));
        pings.into_iter().try_for_each(|ping| ping.join().ok().context("a client panicked")?)
    })?;
    let work = rig.name(&format!("a forward's memory with {CONNECTIONS} connections"));
    own_memory(&work, &forward.0, 100.0)?;
    Ok(())
}

fn ping(mut stream: &TcpStream, length: usize) -> Result<()> {
    let mut bytes = vec![b'?'; length];
    stream.write_all(&bytes)?;
    Ok(stream.read_exact(&mut bytes)?)
}

fn open(port: u16, order: u8) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true)?;
    stream.write_all(&[order])?;
    Ok(stream)
}
