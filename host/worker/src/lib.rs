//! The host's JSON-RPC on stdio. Each request is a task of its own, so calls overlap.

mod channels;
mod endings;
mod environments;
mod execute;
mod held;
mod host_process;
mod ingress;
mod inspection;
mod lines;
mod local_bridges;
mod outbox;
mod params;
mod quirks;
mod retries;
mod rpc;
mod setup;
pub mod shapes;
mod state;
pub mod stdio;
mod sync;
mod this_machine;
mod trust;

use std::sync::Arc;
use std::time::Duration;

use host_sandbox::{Disposal, Provider};
use serde_json::json;
use tokio::task::JoinSet;

use self::channels::Channels;
use self::held::Held;
pub use self::host_process::HostProcess;
use self::lines::Lines;
pub use self::local_bridges::{BridgeAddress, LocalBridges};
use self::outbox::Outbox;
use self::rpc::{Failure, Reply, Request};
use self::state::Worker;

/// What `initialize` tells the host that it may call.
const METHODS: &[&str] = &[
    "health",
    "shutdown",
    "environmentValidateConfig",
    "environmentProbe",
    "environmentAcquireLease",
    "environmentResumeLease",
    "environmentReleaseLease",
    "environmentStopLease",
    "environmentDestroyLease",
    "environmentInspectLease",
    "environmentRealizeWorkspace",
    "environmentRunnerIngressEndpoint",
    "environmentExecute",
    "environmentSyncIn",
    "environmentSyncOut",
    "environmentStartInteractiveSetup",
    "environmentGetInteractiveSetup",
    "environmentCaptureTemplate",
    "environmentCancelInteractiveSetup",
    "environmentDeleteTemplate",
    "duplexChannelOpen",
    "duplexChannelWrite",
    "duplexChannelStop",
    "duplexChannelClose",
    "loginPtyOpen",
    "loginPtyInput",
    "loginPtyStop",
    "loginPtyClose",
];

/// How long calls may go on once stdin has ended, as it does at once behind `echo … |`.
const AFTER_STDIN: Duration = Duration::from_secs(3);
/// Inside the half second between the host's `shutdown` and its TERM.
const AFTER_SHUTDOWN: Duration = Duration::from_millis(300);
const PARENT_CHECK: Duration = Duration::from_millis(200);

/// Serves until `shutdown` or the end of stdin. Leases are left alone: the next worker takes them
/// up, and if none comes they end by themselves.
pub async fn serve(
    provider: Provider,
    bridges: Box<dyn LocalBridges>,
    exit_with_parent: bool,
) -> std::io::Result<()> {
    let (outbox, written) = Outbox::start(stdio::stdout()?);
    let held = Held::new(provider.clone());
    let worker = Worker {
        held,
        provider,
        bridges,
        outbox,
        doors: Default::default(),
        runs: Default::default(),
        trust: Default::default(),
    };
    let worker = Arc::new(worker);
    #[cfg(target_os = "linux")]
    if exit_with_parent {
        tokio::spawn(end_stranded_runs(worker.outbox.clone()));
    }
    tokio::select! {
        result = tokio::spawn(read_requests(worker)) => result?,
        // Nobody reads our replies any more.
        _ = written => Ok(()),
        () = parent_gone(), if exit_with_parent => Ok(()),
    }
}

async fn read_requests(worker: Arc<Worker>) -> std::io::Result<()> {
    let mut lines = Lines::new(stdio::stdin()?, rpc::MAX_LINE_BYTES);
    let mut calls = JoinSet::new();
    let channels = Channels::default();
    let mut grace = AFTER_STDIN;
    while let Some(line) = lines.next().await? {
        while calls.try_join_next().is_some() {}
        let worker = worker.clone();
        let request = match Request::parse(&line) {
            Ok(Some(request)) => request,
            Ok(None) => continue,
            Err((id, failure)) => {
                calls.spawn(async move { worker.outbox.reply(&id, Err(failure)).await });
                continue;
            }
        };
        if let Some(rest) = channels.accept(&worker, &request) {
            calls.spawn(rest);
            continue;
        }
        let last = request.method == "shutdown";
        calls.spawn(async move {
            worker.outbox.reply(&request.id, worker.answer(&request).await).await
        });
        if last {
            grace = AFTER_SHUTDOWN;
            break;
        }
    }
    channels.close_all();
    calls.spawn(worker.doors.close_all());
    _ = tokio::time::timeout(grace, calls.join_all()).await;
    _ = tokio::time::timeout(grace, worker.outbox.flush()).await;
    Ok(())
}

impl Worker {
    async fn answer(self: &Arc<Self>, request: &Request) -> Reply {
        match request.method.as_str() {
            "initialize" => rpc::ok(&json!({ "ok": true, "supportedMethods": METHODS })),
            "health" => rpc::ok(&json!({ "status": "ok" })),
            "shutdown" => rpc::ok(&()),
            "environmentValidateConfig" => self.validate(request).await,
            "environmentProbe" => self.probe(request).await,
            "environmentAcquireLease" => self.acquire(request).await,
            "environmentResumeLease" => self.resume(request).await,
            "environmentReleaseLease" => self.release(request).await,
            "environmentStopLease" => self.end(request, Disposal::Retain).await,
            "environmentDestroyLease" => self.end(request, Disposal::Destroy).await,
            "environmentRealizeWorkspace" => self.realize(request).await,
            "environmentInspectLease" => self.inspect(request).await,
            "environmentRunnerIngressEndpoint" => self.ingress(request).await,
            "environmentExecute" => self.execute(request).await,
            "environmentSyncIn" => self.sync(request, sync::Direction::In).await,
            "environmentSyncOut" => self.sync(request, sync::Direction::Out).await,
            "environmentStartInteractiveSetup" => self.start_setup(request).await,
            "environmentGetInteractiveSetup" => self.get_setup(request).await,
            "environmentCaptureTemplate" => self.capture_template(request).await,
            "environmentCancelInteractiveSetup" => self.cancel_setup(request).await,
            "environmentDeleteTemplate" => self.delete_template(request).await,
            other => Err(Failure::unknown_method(other)),
        }
    }
}

#[cfg(target_os = "linux")]
async fn end_stranded_runs(outbox: Outbox) {
    use host_sandbox::{Observer, Severity};

    let count = quirks::orphans::end_stranded_proxies().await;
    if count > 0 {
        let message = format!("{}. Runs that this has ended: {count}", quirks::orphans::REASON);
        outbox.log(Severity::Warning, &message);
    }
}

async fn parent_gone() {
    let parent = rustix::process::getppid();
    while rustix::process::getppid() == parent {
        tokio::time::sleep(PARENT_CHECK).await;
    }
}
