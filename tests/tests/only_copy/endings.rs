//! Sandboxes are ended in every way, through each front end, with signals at random moments. The
//! work is always found afterwards.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::time::Duration;

use end_to_end::{Kind, Worker, eventually, signal};
use fastrand::Rng;
use host_harness::{Command, LeaseRequest, Sandbox};
use rustix::process::{FlockType, Pid, Signal, fcntl_getlk, kill_process};
use serde_json::json;

use crate::desk::Desk;
use crate::mcp::Session;

/// Set it to try more seeds than the first.
const SEEDS: &str = "EVERMORE_TEST_SEEDS";
/// It lasts for a few seconds.
const BUDGET: &str = "--budget=0.0001";
const SENT: [&str; 3] = ["--sync", ".", "--git"];

#[derive(Clone, Copy, Debug)]
enum Ending {
    /// `run`, whose command exits.
    Exit,
    /// `run`, whose command goes on until a signal comes.
    Interrupt,
    Budget,
    Destroy,
    Release,
    Collect,
    Idle,
    /// The machine restarts, and Cloudflare gives its usual warning.
    Reboot,
    ClientQuits,
    DestroyTool,
    ServerDies,
    WorkerDies,
    /// The library's `close`, which is dropped.
    Close,
}

const ENDINGS: [Ending; 13] = {
    use Ending::*;
    [
        Exit,
        Interrupt,
        Budget,
        Destroy,
        Release,
        Collect,
        Idle,
        Reboot,
        ClientQuits,
        DestroyTool,
        ServerDies,
        WorkerDies,
        Close,
    ]
};

struct Case<'a> {
    desk: &'a Desk,
    rng: Rng,
    /// In a file that is not committed, and in a commit on a branch that is not checked out.
    token: String,
}

impl Case<'_> {
    fn script(&self, then: &str) -> String {
        let token = &self.token;
        let commit = format!("git switch -qc {token}; git commit -q --allow-empty -m {token}");
        format!(
            "set -e; {commit}; git switch -q main; echo {token} > {token}; echo written; {then}"
        )
    }

    /// A moment within the time that a close takes, and more often early in it.
    fn moment(&mut self) -> Duration {
        let longest = 1 << self.rng.u32(3..11);
        Duration::from_millis(self.rng.u64(..longest))
    }

    /// Up to two signals that can be caught, and then perhaps a KILL.
    fn disturb(&mut self, mut child: Child, must_end: bool) {
        let mut signals = Vec::from_iter(
            (0..self.rng.usize(..3))
                .map(|_| [Signal::INT, Signal::TERM, Signal::HUP][self.rng.usize(..3)]),
        );
        if self.rng.u8(..4) > 0 || must_end && signals.is_empty() {
            signals.push(Signal::KILL);
        }
        for kind in signals {
            std::thread::sleep(self.moment());
            signal(&mut child, kind);
        }
        child.wait().unwrap();
    }

    fn run(&mut self, options: &[&str], then: &str) -> Option<Child> {
        let script = self.script(then);
        let arguments = [&["run"][..], &SENT, options, &["--", "sh", "-c", &script]].concat();
        let mut child = self.desk.command(&arguments).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        if line.is_empty() {
            eprintln!("{:?}", child.wait_with_output());
            return None;
        }
        Some(child)
    }

    /// A lease with the work in it.
    fn lease(&mut self) -> Option<String> {
        let id = self.desk.ok(&["lease", "acquire", "--sleep-after=2s"]).trim().to_owned();
        self.run(&["--lease", &id], "")?.wait().unwrap();
        Some(id)
    }

    fn by_hand(&mut self, arguments: &[&str]) {
        self.disturb(self.desk.command(arguments).spawn().unwrap(), false);
    }

    fn session(&mut self) -> Option<Session> {
        let mut session = Session::start(self.desk, &SENT);
        let said = session.call("run", json!({ "command": self.script("") }));
        said.contains("written").then_some(session)
    }

    /// None if the work was never done, as when a budget ran out first.
    fn play(&mut self, ending: Ending) -> Option<()> {
        match ending {
            Ending::Exit | Ending::Interrupt => {
                let pull: &[&str] = if self.rng.bool() { &["--pull", "."] } else { &[] };
                let goes_on = matches!(ending, Ending::Interrupt);
                let child = self.run(pull, if goes_on { "sleep 600" } else { "" })?;
                self.disturb(child, goes_on);
            }
            Ending::Budget => _ = self.run(&[BUDGET], "sleep 600")?.wait().unwrap(),
            Ending::Destroy | Ending::Release => {
                let verb = if matches!(ending, Ending::Destroy) { "destroy" } else { "release" };
                let id = self.lease()?;
                self.by_hand(&["lease", verb, &id]);
            }
            Ending::Collect => {
                self.lease()?;
                self.by_hand(&["lease", "gc", "--idle=0s", "--yes"]);
            }
            Ending::Idle => drop(self.lease()?),
            Ending::Reboot => {
                self.lease()?;
                reboot(self.desk);
            }
            Ending::ClientQuits | Ending::DestroyTool | Ending::ServerDies => {
                let mut session = self.session()?;
                match ending {
                    Ending::ClientQuits => drop(session.server.stdin.take()),
                    Ending::DestroyTool => session.begin("destroy", json!({ "sandbox": "main" })),
                    _ => {}
                }
                self.disturb(session.server, true);
            }
            Ending::WorkerDies => self.through_worker(),
            Ending::Close => self.through_library(),
        }
        Some(())
    }

    fn config(&self) -> serde_json::Value {
        if let Some(bridge) = &self.desk.bridge {
            return bridge.config(json!({}));
        }
        let address = std::fs::read(state(self.desk).join("background.json")).unwrap();
        let address: serde_json::Value = serde_json::from_slice(&address).unwrap();
        json!({ "bridgeBaseUrl": address["url"], "bridgeAuthToken": address["token"] })
    }

    fn through_worker(&mut self) {
        // This keeps the background bridge there.
        let _client = Session::start(self.desk, &[]);
        let mut worker = Worker::start(self.config());
        let lease = worker.acquire();
        let id = lease["providerLeaseId"].as_str().unwrap();
        self.desk.ok(&[&["run", "--lease", id][..], &SENT, &["--", "true"]].concat());
        let result = worker.call("environmentExecute", Worker::script(&lease, &self.script("")));
        assert_eq!(result["stdout"], "written\n");
        signal(&mut worker.process, Signal::KILL);
    }

    fn through_library(&mut self) {
        let _client = Session::start(self.desk, &[]);
        let provider = host_harness::Provider::builtin().unwrap();
        let environment =
            host_harness::Environment::new(&provider, &self.config(), Default::default())
                .with_state_folder(state(self.desk));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let sandbox =
                Sandbox::open(&environment, &LeaseRequest::for_run("test")).await.unwrap();
            let folder = &self.desk.cli.path("work");
            sandbox.sync(folder, drop).await.unwrap();
            sandbox.send_history(folder).await.unwrap();
            let output = sandbox.run(&Command::shell(self.script(""))).await.unwrap();
            assert_eq!(output.stdout, b"written\n");
            _ = tokio::time::timeout(self.moment(), sandbox.close()).await;
        });
        runtime.shutdown_background();
    }

    /// Waits until the bridge has dealt with what was left, and then looks as a person would.
    fn find_work(&self, story: &str) {
        let desk = self.desk;
        let is_asleep = |lease: &serde_json::Value| lease["state"] == "asleep";
        eventually("no sandbox runs", || desk.listed("leases").iter().all(is_asleep));
        for lease in desk.listed("leases") {
            desk.ok(&["lease", "destroy", lease["id"].as_str().unwrap()]);
        }
        let mut found = std::fs::read_to_string(desk.cli.path("work").join(&self.token))
            .map(|text| format!("+{text}"))
            .unwrap_or_default();
        for saved in desk.listed("saved") {
            let name = saved["name"].as_str().unwrap();
            found += &(desk.ok(&["diff", name]) + &desk.ok(&["fetch", name]));
            desk.ok(&["lease", "destroy", "--force", name]);
        }
        let token = &self.token;
        assert!(found.contains(&format!("+{token}\n")), "{story} lost a file:\n{found}");
        assert!(found.contains(&format!(" {token}\n")), "{story} lost a commit:\n{found}");
    }
}

fn state(desk: &Desk) -> std::path::PathBuf {
    desk.cli.path("home/.local/state/host-harness")
}

/// KILLs the desk's own background bridge and its keepers, each of which takes its sandbox with it.
fn reboot(desk: &Desk) {
    if let Some(bridge) = &desk.bridge {
        return drop(bridge.play("/terminate"));
    }
    let marker = format!("--state-dir\0{}\0", state(desk).display());
    let bridges = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let line = std::fs::read_to_string(entry.path().join("cmdline")).ok()?;
        Pid::from_raw(entry.file_name().to_str()?.parse().ok()?).filter(|_| line.ends_with(&marker))
    });
    let keepers =
        std::fs::read_dir(state(desk).join("sandboxes")).unwrap().flatten().filter_map(|it| {
            let expiry = std::fs::File::open(it.path().join("expiry")).ok()?;
            fcntl_getlk(expiry, &FlockType::WriteLock.into()).unwrap()?.pid
        });
    for pid in Vec::from_iter(bridges.chain(keepers)) {
        _ = kill_process(pid, Signal::KILL);
    }
}

fn explore(kind: Option<Kind>) {
    let Some(desk) = &Desk::impatient(kind) else { return };
    let seeds: u64 = std::env::var(SEEDS).map_or(1, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        for ending in ENDINGS {
            // On a busy machine a hold or a budget may run out before the work is done.
            let played = (0..5).find_map(|_| {
                let token = format!("work-{:08x}", rng.u32(..));
                let mut case = Case { desk, rng: rng.fork(), token };
                case.play(ending).map(|()| case)
            });
            let story = format!("seed {seed}, {ending:?}");
            played.unwrap_or_else(|| panic!("{story} never did its work")).find_work(&story);
        }
    }
}

#[test]
fn work_outlasts_every_ending_on_this_machine() {
    explore(None);
}

#[test]
fn work_outlasts_every_ending_on_workerd() {
    explore(Some(Kind::Workerd));
}
