//! One machine, with its effects carried out on a pretend sandbox.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bridge_leases::routes::{self, Head, Route};
use bridge_leases::usage::Entry;
use bridge_leases::{
    Effect, Event, Ledger, Machine, Origin, Outcome, Policy, Reply, Source, Task, cloudflare,
};
use bridge_wire::capability::{CLOSED_NETWORK, EGRESS, REACH};
use bridge_wire::egress::Asked;
use bridge_wire::egress::gateway::Rules;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::StopCause;
use bridge_wire::runner::Stop;
use serde_json::{Value, json};

pub const MINUTE: u64 = 60_000;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;
/// The size of each save.
pub const GB: u64 = 1_000_000_000;

pub fn generation(number: u64) -> String {
    format!("{number:032x}")
}

pub struct Bench {
    pub policy: Policy,
    pub machine: Machine,
    pub now: u64,
    pub stored: Option<String>,
    pub vault: Option<String>,
    pub has_slot: bool,
    /// How many times its files were to be saved, and whether that fails.
    pub saves: u32,
    pub saves_fail: bool,
    pub finds_fail: bool,
    pub is_too_busy_to_seal: bool,
    /// How many requests for a seal will be lost on their way.
    pub lost_seals: u32,
    /// Whether the runner is of the first release, which has no routes for sleep.
    pub has_first_runner: bool,
    marks: Vec<Value>,
    /// The files of the sandbox, as a number that a test raises, and those of each save.
    pub work: u32,
    pub snapshots: Vec<u32>,
    /// If set, each command that is let through must find this much work, and adds to it.
    pub acknowledged: Option<u32>,
    pub book: HashMap<String, Entry>,
    /// What the runner adds to its status.
    pub status: Value,
    /// The generation whose sandbox runs.
    pub sandbox: Option<String>,
    pub started: Vec<String>,
    pub stops: Vec<Stop>,
    /// What the sandbox's gateway goes by, and what it has counted since it was last asked.
    pub rules: Option<Rules>,
    pub asked: Vec<Asked>,
    /// The path of each call that the runner has answered.
    pub calls: Vec<String>,
    pub logs: Vec<(&'static str, String)>,
    /// What the runner answers to the next requests for a step, and the chains that have logs.
    pub offers: VecDeque<Value>,
    pub chains: BTreeMap<u64, String>,
    /// What the runner says of its idleness; None if it gives no answer.
    pub idle_ms: Option<u64>,
    pub disk_is_full: bool,
    pub start_error: Option<StopCause>,
    /// Tasks that have been begun, and take effect when they are finished.
    pub tasks: VecDeque<(u64, Task)>,
    watch: Option<u64>,
    pauses: Vec<(u64, u64)>,
    alarm_at: Option<u64>,
    pub replies: HashMap<u64, Option<(u16, Value)>>,
}

impl Bench {
    pub fn new(variables: Value) -> Self {
        let policy = cloudflare::policy(variables.as_object().unwrap());
        Self {
            machine: Machine::new("a".parse().unwrap(), policy.clone(), Ledger::default(), None),
            policy,
            now: HOUR,
            stored: None,
            vault: None,
            has_slot: false,
            saves: 0,
            saves_fail: false,
            finds_fail: false,
            is_too_busy_to_seal: false,
            lost_seals: 0,
            has_first_runner: false,
            marks: Vec::new(),
            work: 0,
            acknowledged: None,
            snapshots: Vec::new(),
            book: HashMap::new(),
            status: json!({}),
            sandbox: None,
            started: Vec::new(),
            stops: Vec::new(),
            rules: None,
            asked: Vec::new(),
            calls: Vec::new(),
            logs: Vec::new(),
            offers: VecDeque::new(),
            chains: BTreeMap::new(),
            idle_ms: Some(u64::MAX),
            disk_is_full: false,
            start_error: None,
            tasks: VecDeque::new(),
            watch: None,
            pauses: Vec::new(),
            alarm_at: None,
            replies: HashMap::new(),
        }
    }

    /// On a bridge whose files outlast their sandbox, as the local one's do.
    pub fn local(variables: Value) -> Self {
        let mut bench = Self::new(variables);
        bench.policy.files_outlast_sandbox = true;
        bench.policy.saved_files_ms = None;
        bench.policy.limits.iter_mut().for_each(|limits| limits.max_sleep_ms = None);
        bench.evict();
        bench
    }

    /// The same, and each sandbox's network ends at a gateway.
    pub fn with_gateways() -> Self {
        let mut bench = Self::local(json!({}));
        bench.policy.has_gateways = true;
        bench.policy.capabilities = [CLOSED_NETWORK, EGRESS, REACH].map(String::from).into();
        bench.evict();
        bench
    }

    fn kept(&self) -> Option<String> {
        self.policy.files_outlast_sandbox.then(|| "folder".into())
    }

    /// Loses all but the stored record, the alarm and the sandbox.
    pub fn evict(&mut self) {
        let stored =
            self.stored.as_ref().map(|it| Ledger::decode(it.as_bytes(), &self.policy).unwrap());
        self.machine = Machine::new(
            "a".parse().unwrap(),
            self.policy.clone(),
            stored.unwrap_or_default(),
            self.vault.as_deref(),
        );
        self.tasks.clear();
        self.watch = None;
        self.pauses.clear();
        self.replies.values_mut().for_each(|reply| _ = reply.get_or_insert((0, Value::Null)));
    }

    fn step(&mut self, event: Event) {
        let output = self.machine.step(event, self.now);
        self.alarm_at = self.alarm_at.into_iter().chain(output.alarm_at).min();
        for effect in output.effects {
            match effect {
                Effect::Run { id, task: Task::Pause { ms } } => {
                    self.pauses.push((self.now + ms, id))
                }
                Effect::Run { id, task } => {
                    if let (Task::Save { record, vault }, false) = (&task, self.disk_is_full) {
                        self.stored = record.clone();
                        self.vault = vault.clone();
                    }
                    self.tasks.push_back((id, task));
                }
                Effect::Reply { ticket, reply } => {
                    if let (Reply::Relay { .. }, Some(work)) = (&reply, &mut self.acknowledged) {
                        assert_eq!(self.work, *work, "a command found older files");
                        self.work += 1;
                        *work = self.work;
                    }
                    let reply = match reply {
                        Reply::Respond(it) => (it.status, serde_json::from_str(&it.body).unwrap()),
                        other => (200, json!(other)),
                    };
                    assert_eq!(
                        self.replies.insert(ticket, Some(reply)),
                        Some(None),
                        "a second reply"
                    );
                }
                Effect::Log { event, message, .. } => self.logs.push((event, message)),
            }
        }
    }

    pub fn finish_next_task(&mut self) -> bool {
        let Some((id, task)) = self.tasks.pop_front() else { return false };
        let failed =
            |message| Outcome::Failed { error: ErrorBody::new(ErrorCode::InternalError, message) };
        let has_gateway = Some(self.policy.has_gateways);
        let running =
            Outcome::Running { isolation: None, active_at: None, abandoned_at: None, has_gateway };
        let stopped = Outcome::Stopped {
            cause: self.start_error.clone().unwrap_or(StopCause::Unknown),
            at: None,
            kept: self.kept(),
        };
        let outcome = match task {
            Task::Save { .. } if self.disk_is_full => failed("No space left"),
            Task::Save { .. } | Task::Pause { .. } => Outcome::Done,
            Task::TakeSlot { most: 1, .. } => Outcome::Full,
            Task::TakeSlot { .. } | Task::FreeSlot => {
                self.has_slot = task != Task::FreeSlot;
                Outcome::Done
            }
            Task::Start(launch) => {
                assert!(
                    self.has_slot && self.sandbox.is_none(),
                    "a sandbox with no slot, or a second one"
                );
                match &launch.origin {
                    Some(Origin::Own { .. }) if self.policy.files_outlast_sandbox => {}
                    Some(Origin::Own { handle }) => {
                        self.work = self.snapshots[handle.parse::<usize>().unwrap()];
                    }
                    _ => self.work = 0,
                }
                self.started.push(launch.generation.to_string());
                self.sandbox = self.started.last().filter(|_| self.start_error.is_none()).cloned();
                running
            }
            Task::Find { .. } if self.finds_fail => failed("the platform failed"),
            Task::Find { .. } | Task::Watch if self.sandbox.is_none() => stopped,
            Task::Find { .. } => running,
            Task::Watch => {
                self.watch = Some(id);
                return true;
            }
            Task::SaveFiles { .. } => {
                self.saves += 1;
                let saved =
                    Outcome::Saved { handle: self.snapshots.len().to_string(), bytes: Some(GB) };
                self.snapshots.push(self.work);
                if self.saves_fail { failed("No space left") } else { saved }
            }
            Task::Enforce { rules } => {
                assert!(self.policy.has_gateways, "rules for a gateway that there is not");
                self.rules = Some(rules);
                Outcome::Counted { asked: std::mem::take(&mut self.asked), unlisted: 0 }
            }
            Task::Meter { entries } => {
                self.book.extend(entries.into_iter().map(|entry| (entry.key.clone(), entry)));
                Outcome::Done
            }
            Task::Append { .. } if self.disk_is_full => failed("No space left"),
            Task::Append { chain, at, source, .. } => {
                let lines = self.chains.entry(chain).or_default();
                if let Source::Text { text } = source {
                    lines.replace_range(at as usize.., &text);
                }
                Outcome::Done
            }
            Task::Prune { keep } => {
                self.chains.retain(|chain, _| keep.contains(chain));
                Outcome::Done
            }
            Task::Call(call) if call.path == "/history/collect" && !self.offers.is_empty() => {
                Outcome::Answered {
                    status: 200,
                    body: self.offers.pop_front().unwrap().to_string(),
                }
            }
            Task::CopyFiles { .. }
            | Task::Identify { .. }
            | Task::Ask { .. }
            | Task::ReadSpent { .. }
            | Task::Disconnect { .. } => {
                panic!("one machine alone has no use for {task:?}")
            }
            Task::Destroy { .. } | Task::Stop { .. } => {
                self.sandbox = None;
                Outcome::Done
            }
            Task::Call(call) if call.path == "/seal" && self.lost_seals > 0 => {
                self.lost_seals -= 1;
                Outcome::Answered { status: 502, body: String::new() }
            }
            Task::Call(call) if call.path == "/seal" && self.is_too_busy_to_seal => {
                Outcome::Answered {
                    status: 409,
                    body: json!({ "error": "lease_busy", "message": "" }).to_string(),
                }
            }
            Task::Call(call)
                if self.has_first_runner
                    && ["/prepare", "/seal", "/unseal"].contains(&&*call.path) =>
            {
                Outcome::Answered {
                    status: 404,
                    body: json!({ "error": "not_found", "message": "" }).to_string(),
                }
            }
            Task::Call(call) => match (&self.sandbox, self.idle_ms) {
                (Some(boot), Some(idle_ms)) => {
                    self.calls.push(call.path.clone());
                    self.stops.extend(
                        call.body
                            .iter()
                            .filter(|_| call.path == "/stop")
                            .map(|it| serde_json::from_str::<Stop>(it).unwrap()),
                    );
                    // One object serves as every answer: the request's own fields, and all that a runner adds.
                    let mut answer = json!({ "bootId": boot, "version": "", "idleMs": idle_ms, "commands": [], "marks": self.marks });
                    let body: Value =
                        call.body.map_or(json!({}), |it| serde_json::from_str(&it).unwrap());
                    self.marks.extend(body.get("mark").cloned());
                    for more in [&body, &self.status] {
                        answer.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
                    }
                    Outcome::Answered { status: 200, body: answer.to_string() }
                }
                _ => failed("no answer"),
            },
        };
        self.step(Event::Done { task: id, outcome });
        true
    }

    pub fn kill_sandbox(&mut self, cause: StopCause) {
        self.sandbox = None;
        if let Some(task) = self.watch.take() {
            self.step(Event::Done {
                task,
                outcome: Outcome::Stopped { cause, at: None, kept: self.kept() },
            });
        }
    }

    /// Lets time pass, with every task finishing at once.
    pub fn wait(&mut self, ms: u64) {
        let until = self.now + ms;
        loop {
            let has_settled = (0..1_000).any(|_| !self.finish_next_task());
            let latest_logs = &self.logs[self.logs.len().saturating_sub(8)..];
            assert!(has_settled, "its tasks never end: {latest_logs:?}");
            let next = self.pauses.iter().map(|(at, _)| *at).chain(self.alarm_at).min();
            let Some(at) = next.filter(|at| *at <= until) else { return self.now = until };
            self.now = self.now.max(at);
            match self.pauses.iter().position(|pause| pause.0 == at) {
                Some(index) => {
                    let task = self.pauses.remove(index).1;
                    self.step(Event::Done { task, outcome: Outcome::Done });
                }
                None => {
                    self.alarm_at = None;
                    self.step(Event::Alarm);
                }
            }
        }
    }

    /// What a bridge is to do about such as `POST /GEN/keep?holder=1` or `POST /v1/probe`.
    pub fn route(&self, line: &str, body: &Value) -> Route {
        let (method, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let path = match path.strip_prefix("/v1") {
            Some(path) => format!("{}{path}", bridge_wire::PREFIX_V1),
            None if path.starts_with("/api/") => path.into(),
            None => format!("{}/leases/a{path}", bridge_wire::PREFIX),
        };
        let head = Head {
            method: method.into(),
            path,
            query: query.into(),
            secrets: None,
            random: [self.replies.len() as u8; 16],
        };
        routes::route(&head, Some(body.to_string().as_bytes()))
    }

    /// Sends such a request, and gives its ticket.
    pub fn send(&mut self, line: &str, body: Value) -> u64 {
        let route = self.route(line, &body);
        let ticket = self.replies.len() as u64;
        self.replies.insert(ticket, None);
        match route {
            Route::Lease { request, .. } | Route::Relay { request, .. } => {
                self.step(Event::Request { ticket, request })
            }
            Route::Respond(response) => {
                let body = serde_json::from_str(&response.body).unwrap();
                self.replies.insert(ticket, Some((response.status, body)));
            }
            other => panic!("{line} was routed to {other:?}"),
        }
        ticket
    }

    pub fn ask(&mut self, line: &str, body: Value) -> (u16, Value) {
        let ticket = self.send(line, body);
        self.wait(0);
        while self.replies[&ticket].is_none() {
            self.wait(100);
        }
        self.replies[&ticket].clone().unwrap()
    }

    pub fn acquire(&mut self, number: u64, changes: Value) -> (u16, Value) {
        self.ask("PUT", acquire(number, changes))
    }

    /// A request about the first generation.
    pub fn on_lease(&mut self, method: &str, rest: &str, body: Value) -> (u16, Value) {
        self.ask(&format!("{method} /{}{rest}", generation(1)), body)
    }

    /// `query` may name a holder.
    pub fn keep(&mut self, query: &str, stop_commands: bool) -> (u16, Value) {
        self.on_lease("POST", &format!("/keep{query}"), json!({ "stopCommands": stop_commands }))
    }

    /// The reply names the holder whose command it would be.
    pub fn start_command(&mut self, query: &str) -> (u16, Value) {
        self.on_lease("PUT", &format!("/commands/a{query}"), Value::Null)
    }

    pub fn show(&mut self) -> Value {
        self.ask("GET", Value::Null).1
    }
}

/// Unless `changes` say otherwise the lease saves nothing, so that a rule shows as its end.
pub fn acquire(number: u64, changes: Value) -> Value {
    let mut acquire = json!({
        "generation": generation(number), "cwd": "/w", "reusable": true, "held": false, "keepAlive": false,
        "sleepAfterMs": HOUR, "saving": "never",
    });
    acquire.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    acquire
}
