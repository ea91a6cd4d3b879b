//! What an agent has done to its sandbox, and what a person can do about it. It goes to stderr.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use host_harness::git::Standing;
use host_harness::words::{count, some_of};
use host_harness::{Asked, Sandbox, Selection};

use crate::cli::git::quoted;
use crate::cli::print;
use crate::cli::project::record::AgentRun;

/// How many blocked hosts are named.
const NAMED: usize = 20;

/// Notes what the summary will be measured from.
pub async fn begin(sandbox: &Sandbox, run: AgentRun) -> Result<AgentRun> {
    let (step_before, blocked) = tokio::join!(last_step(sandbox), blocked(sandbox));
    Ok(AgentRun { step_before, blocked_before: blocked?, ..run })
}

pub async fn print(sandbox: &Sandbox, root: &Path, run: &AgentRun) -> Result<()> {
    let mut blocked = blocked(sandbox).await?;
    blocked.retain(|host, times| run.blocked_before.get(host) < Some(times));
    for host in blocked.keys().take(NAMED) {
        let word = quoted(Path::new(host));
        let line = format!("{host}; to allow it: host-harness lease network --allow {word}");
        print::remark("blocked", print::harmless(&line));
    }
    if blocked.len() > NAMED {
        print::remark("blocked", "more, which `host-harness lease network` lists");
    }

    let pulled = sandbox.workspace()?.plan_pull(root, &Selection::all()).await?;
    let clashes = pulled.clashes.into_iter().map(|clash| clash.path).collect();
    let mut files = [pulled.added, pulled.updated, pulled.merged, pulled.deleted, clashes].concat();
    files.sort();
    let commits = match Standing::of(&sandbox.git()).await {
        Err(error) if error.code == "git_missing" => 0,
        standing => standing?.commits,
    };
    if files.is_empty() && commits == 0 {
        print::remark("changed", "nothing that you don't have");
        return Ok(());
    }
    let named = if files.is_empty() { String::new() } else { format!(": {}", some_of(&files)) };
    let counts = [count(commits, "commit"), count(files.len(), "file")];
    print::remark("changed", format!("{}{named}", counts.join(", ")));
    print::remark("  to review", "host-harness diff");
    if commits > 0 {
        print::remark("  to take the commits", "host-harness fetch");
    }
    print::remark("  to take the files", "host-harness pull");
    if let Some(step) = run.step_before
        && last_step(sandbox).await != Some(step)
    {
        // Steps are counted anew in a sandbox that takes this one's place.
        let id = sandbox.id();
        print::remark("  to undo this run", format!("host-harness undo {id} --to {step}"));
    }
    Ok(())
}

async fn last_step(sandbox: &Sandbox) -> Option<u64> {
    Some(sandbox.history().await.ok()?.steps.last()?.id)
}

/// How often each host has been blocked, by the entry that would allow it.
async fn blocked(sandbox: &Sandbox) -> Result<BTreeMap<String, u64>> {
    let mut counts = BTreeMap::new();
    let traffic = sandbox.environment().traffic(sandbox.lease()).await?;
    for Asked { host, port, blocked, .. } in traffic.asked.into_iter().filter(|it| it.blocked > 0) {
        let entry = if matches!(port, 80 | 443) { host } else { format!("{host}:{port}") };
        let count: &mut u64 = counts.entry(entry).or_default();
        *count = count.saturating_add(blocked);
    }
    Ok(counts)
}
