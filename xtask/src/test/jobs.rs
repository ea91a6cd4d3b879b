//! Runs several programs at once, and shows the output of each in one piece when it has ended.

use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::workspace::target_dir;

const QUOTED_LINES: usize = 40;

pub struct Job {
    pub name: String,
    pub command: Command,
}

/// A job's name, and the time that it took to succeed.
pub type Outcome = (String, Result<Duration>);

/// Starts the jobs in their order, so many at a time.
pub fn run_all(jobs: Vec<Job>, at_once: usize) -> Vec<Outcome> {
    let queue = Mutex::new(jobs.into_iter());
    let next = || queue.lock().ok()?.next();
    let lane = || Vec::from_iter(std::iter::from_fn(next).map(run));
    thread::scope(|scope| {
        let lanes = Vec::from_iter((0..at_once).map(|_| scope.spawn(lane)));
        lanes.into_iter().flat_map(joined).collect()
    })
}

pub fn run(mut job: Job) -> Outcome {
    let time = run_into_log(&mut job);
    (job.name, time)
}

/// A thread's result. Its panic becomes this thread's.
pub fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn run_into_log(Job { name, command }: &mut Job) -> Result<Duration> {
    let folder = target_dir().join("test-logs");
    let start = Instant::now();
    fs::create_dir_all(&folder)?;
    let words = name.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    let path = folder.join(format!("{}.log", Vec::from_iter(words).join("-")));
    // A file, since a pipe would stay open for any process that a test leaves behind.
    let log = File::create(&path)?;
    println!("Starting {name}, with its output in {}", path.display());
    let status = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status();
    let status = status.with_context(|| format!("can't start {:?}", command.get_program()))?;

    let mut stdout = io::stdout().lock();
    writeln!(stdout, "\n===== {name} =====")?;
    let output = fs::read(&path)?;
    stdout.write_all(&output)?;
    ensure!(
        status.success(),
        "{status}; its output is in {}, and ends with:\n{}",
        path.display(),
        last_lines(&String::from_utf8_lossy(&output))
    );
    Ok(start.elapsed())
}

/// Test runners repeat their failures last. A CI service may keep only the end of the whole output,
/// so the summary has these.
fn last_lines(output: &str) -> String {
    let lines = output.lines().rev().filter(|line| !line.is_empty()).take(QUOTED_LINES);
    Vec::from_iter(lines).iter().rev().map(|line| format!("    {line:.500}\n")).collect()
}
