//! A large stream over a slow link, each way, against ssh on the same link.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::client::Client;
use super::data::random;
use super::programs::{direct, in_memory, printed};
use super::relay::Relay;
use super::report::{Samples, ratio, row, sample, timed};
use super::rig::Rig;
use super::ssh::Ssh;

/// 50 ms each way.
const ROUND_TRIP: Duration = Duration::from_millis(100);
/// A row takes no further sample after this long.
const ENOUGH: Duration = Duration::from_secs(16);
const MOST_SAMPLES: usize = 3;

#[derive(Clone, Copy)]
pub enum Work {
    FromPipe,
    FromFile,
    Output,
    CopyIn,
    CopyOut,
}

pub fn measure(rig: &Rig, work: Work, scale: usize) -> Result<()> {
    if !Ssh::is_installed() {
        return Ok(());
    }
    let folder = in_memory()?;
    let mib = 200 * scale;
    let file = &folder.path().join("file");
    let back = &folder.path().join("back");
    let bytes = &random(mib << 20)?;
    fs::write(file, bytes)?;
    let checksum = printed(Command::new("cksum").stdin(File::open(file)?))?;
    let sums = |command: &mut Command| {
        ensure!(printed(command)? == checksum, "{command:?} found other bytes than were sent");
        Ok(())
    };

    let near = Client::of(&rig.harness, &rig.url)?;
    let far = Client::of(&rig.harness, &Relay::start(&rig.url, ROUND_TRIP)?.url)?;
    let lease = far.acquire()?;
    let (ssh, _) = Ssh::behind(ROUND_TRIP)?;
    let here = &file.to_string_lossy();
    let there = &format!("{}:file", lease.id);
    if matches!(work, Work::Output | Work::CopyOut) {
        direct(&mut near.command(&["cp", here, there])?)?;
        fs::hard_link(file, ssh.home.path().join("file"))?;
    }
    let came_back = |time| {
        ensure!(fs::read(back)? == *bytes, "other bytes came back than were sent");
        Ok(fs::remove_file(back).map(|()| time)?)
    };

    let ours = || match work {
        Work::FromPipe => timed(|| piped(file, lease.script("cksum")?, sums)),
        Work::FromFile => timed(|| sums(lease.script("cksum")?.stdin(File::open(file)?))),
        Work::Output => timed(|| prints(&mut lease.script("cat file")?, bytes)),
        Work::CopyIn => {
            let time = timed(|| direct(&mut far.command(&["cp", here, there])?))?;
            // Without the file there, the next copy has all of it to send too.
            sums(&mut lease.script("cksum < file && rm file")?).map(|()| time)
        }
        Work::CopyOut => {
            timed(|| direct(far.command(&["cp", there])?.arg(back))).and_then(came_back)
        }
    };
    let theirs = || match work {
        Work::FromPipe => timed(|| piped(file, ssh.script("cksum")?, sums)),
        Work::FromFile => timed(|| sums(ssh.script("cksum")?.stdin(File::open(file)?))),
        Work::Output => timed(|| prints(&mut ssh.script("cat file")?, bytes)),
        Work::CopyIn => {
            let time =
                timed(|| printed(ssh.script("cat > file")?.stdin(File::open(file)?)).map(drop))?;
            sums(&mut ssh.script("cksum < file")?).map(|()| time)
        }
        Work::CopyOut => timed(|| direct(ssh.script("cat file")?.stdout(File::create(back)?)))
            .and_then(came_back),
    };

    // ssh's window fixes its time on this link, so one long sample of it is enough.
    let start = Instant::now();
    let mut samples = sample(1, ours, theirs)?;
    while samples.0.count() < MOST_SAMPLES && start.elapsed() < ENOUGH {
        samples.0.push(ours()?);
    }
    let how = match work {
        Work::FromPipe => "as stdin from a pipe",
        Work::FromFile => "as stdin from a file",
        Work::Output => "of output",
        Work::CopyIn => "copied in by `cp`",
        Work::CopyOut => "copied out by `cp`",
    };
    ratio(&rig.name(&format!("{mib} MiB {how}, 50 ms each way, against ssh")), &samples, Some(0.4));
    Ok(())
}

/// The most that the link can do: a new connection that asks for the bytes, and gets them.
pub fn plain_tcp(scale: usize) -> Result<()> {
    let mib = 200 * scale;
    let bytes = &random(mib << 20)?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let relay = Relay::start(&listener.local_addr()?.to_string(), ROUND_TRIP)?;
    let mut samples = Samples::default();
    for _ in 0..5 {
        samples.push(timed(|| {
            let stream = TcpStream::connect(relay.url.replace("http://", ""))?;
            let (mut server, _) = listener.accept()?;
            thread::scope(|scope| {
                scope.spawn(move || server.write_all(bytes));
                reads_as(stream, bytes)
            })
        })?);
    }
    let work = format!("{mib} MiB by plain TCP, 50 ms each way");
    row(&work, "", &samples.shown(), samples.median(), " ms", None);
    Ok(())
}

/// `cat FILE | COMMAND`
fn piped(
    file: &Path,
    mut command: Command,
    run: impl Fn(&mut Command) -> Result<()>,
) -> Result<()> {
    let mut cat = Command::new("cat").arg(file).stdout(Stdio::piped()).spawn()?;
    let outcome = run(command.stdin(cat.stdout.take().context("no stdout")?));
    // It has the pipe's end, and `cat` would wait for it after a failure.
    drop(command);
    cat.wait()?;
    outcome
}

fn prints(command: &mut Command, expected: &[u8]) -> Result<()> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let outcome = reads_as(child.stdout.take().context("no stdout")?, expected);
    let status = child.wait()?;
    outcome?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

fn reads_as(mut stream: impl Read, mut expected: &[u8]) -> Result<()> {
    let mut buffer = vec![0; 256 << 10];
    while let length @ 1.. = stream.read(&mut buffer)? {
        expected = expected.strip_prefix(&buffer[..length]).context("other bytes came")?;
    }
    ensure!(expected.is_empty(), "the last {} bytes did not come", expected.len());
    Ok(())
}
