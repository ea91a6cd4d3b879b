//! `exec` in a project's own sandbox, against rsync over an open ssh connection.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::client::Client;
use super::data::make_tree;
use super::programs::{direct, has, in_memory};
use super::report::{ratio, sample, timed};
use super::rig::Rig;
use super::ssh::Ssh;
use super::sync::AGE;

const EDITED: &str = "folder-0/file-0";
/// What the real one takes to start is its own, so this stands in for it.
const INSTALL_AGENT: &str =
    "mkdir -p ~/.local/bin && cd ~/.local/bin && echo 'echo started' > claude && chmod +x claude";
/// Prints each new text of the file, until that is `end`.
const ECHO_EDITS: &str = "
import sys, time
last = None
while last != b'end':
    time.sleep(0.001)
    text = open(sys.argv[1], 'rb').read()
    if text != last:
        print(text.decode(), flush=True)
    last = text
";

pub fn measure(rig: &Rig, scale: usize) -> Result<()> {
    if !(Ssh::is_installed() && has("rsync", "rsync") && has("python3", "python3")) {
        return Ok(());
    }
    let folder = &in_memory()?;
    let count = 20_000 * scale;
    make_tree(folder.path(), count)?;
    let edited = folder.path().join(EDITED);
    fs::write(&edited, "start")?;
    // Rsync gets the working files alone.
    let store = in_memory()?;
    let commit = r#"git init -q --separate-git-dir "$0/git" && git add -A &&
        git -c gc.auto=0 -c user.name=A -c user.email=a@example.com commit -qm All"#;
    direct(Command::new("sh").args(["-c", commit]).arg(store.path()).current_dir(folder))?;
    thread::sleep(AGE);
    let client = Client::of(&rig.harness, &rig.url)?;
    let here = |arguments: &[&str]| {
        let mut command = client.command(arguments)?;
        command.current_dir(folder);
        anyhow::Ok(command)
    };
    let ssh = &Ssh::near()?;
    let rsync = || timed(|| direct(&mut ssh.rsync(folder, "copy")?));
    let exec = || timed(|| direct(&mut here(&["exec", "--", "true"])?));
    exec().and(rsync())?;
    thread::sleep(AGE);
    let work = format!("`exec -- true` on {count} files with nothing changed, against rsync");
    ratio(&rig.name(&work), &sample(15, exec, rsync)?, rig.local_target(0.5));

    direct(&mut here(&["exec", "--", "sh", "-c", INSTALL_AGENT])?)?;
    let agent = || {
        let mut agent = here(&["agent", "claude"])?;
        agent.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
        agent.env("TMPDIR", client.temporary()).env("ANTHROPIC_API_KEY", "a-made-up-key");
        agent.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let began = Instant::now();
        let mut agent = agent.spawn()?;
        agent.stdout.as_mut().context("it has no stdout")?.read_exact(&mut [0])?;
        let time = began.elapsed();
        ensure!(agent.wait()?.success(), "the agent failed");
        Ok(time)
    };
    agent()?;
    let work = "a second `agent claude`, until the agent starts, against that `exec`";
    ratio(&rig.name(work), &sample(15, agent, exec)?, rig.local_target(1.0));

    let mut watch = here(&["exec", "-n", "--watch", "--", "python3", "-c", ECHO_EDITS, EDITED])?;
    let mut watch = watch.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().context("it has no stdout")?).lines();
    let mut save = |text: &str| {
        fs::write(&edited, text)?;
        ensure!(lines.any(|line| line.is_ok_and(|line| line == text)), "{text} never arrived");
        Ok(())
    };
    save("first")?;
    thread::sleep(AGE);
    let mut edits = 0;
    let ours = || {
        edits += 1;
        let time = timed(|| save(&format!("edit {edits}")));
        // The record is written afterwards, which must not slow rsync.
        thread::sleep(AGE / 10);
        time
    };
    let samples = sample(15, ours, rsync)?;
    save("end")?;
    ensure!(watch.wait()?.success(), "the watch failed");
    let work = "a saved edit arrives under `exec --watch`, against rsync";
    ratio(&rig.name(work), &samples, rig.local_target(0.25));
    direct(&mut here(&["lease", "destroy"])?)
}
