//! `snapshot …`: named copies of a sandbox's files.

use anyhow::Result;
use bridge_wire::ids::SnapshotName;
use bytesize::ByteSize;
use clap::Subcommand;
use host_harness::{Environment, Error, ErrorKind, Snapshot, delete_snapshot, word, words};
use host_worker::shapes::timestamp;
use serde_json::{Value, json};

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::target::Target;
use super::{completions, lookup, print, progress};

#[derive(Subcommand)]
pub enum Action {
    /// Save a lease's files under a name, for --from. The lease runs on, or sleeps on
    Create {
        #[arg(add = completions::leases())]
        lease: String,
        name: SnapshotName,
    },
    /// List the snapshots, and the kept results of set-up scripts
    #[command(alias = "ls")]
    List,
    /// Delete a snapshot. Leases that started from it keep their files
    Delete {
        #[arg(add = completions::snapshots())]
        name: SnapshotName,
    },
}

impl Action {
    pub async fn run(self, global: &Global) -> Outcome {
        let environment = &Target::open(global).await?.environment;
        let as_json = global.json;
        match self {
            Self::Create { lease, name } => {
                return create(environment, &lease, &name, as_json).await;
            }
            Self::List => list(environment, as_json).await?,
            Self::Delete { name } => delete(environment, &name, as_json).await?,
        }
        Ok(0)
    }
}

async fn create(
    environment: &Environment,
    id: &str,
    name: &SnapshotName,
    as_json: bool,
) -> Outcome {
    let sandbox = lookup::sandbox(environment, id).await?;
    let creating = sandbox.snapshot(name.as_str());
    let creating = progress::during("saving the sandbox's files", creating);
    let mut interrupts = Interrupts::catch()?;
    match interrupts.unless(creating).await.transpose()? {
        Some(snapshot) if as_json => print::json(&json(&snapshot))?,
        Some(snapshot) => print::line(&snapshot.name)?,
        None => print::note("the bridge goes on with it; see `host-harness snapshot list`"),
    }
    Ok(interrupts.status().unwrap_or(0))
}

async fn list(environment: &Environment, as_json: bool) -> Result<()> {
    let snapshots = progress::during("listing snapshots", environment.list_snapshots()).await?;
    if as_json {
        return print::json(&json!({ "snapshots": snapshots.iter().map(json).collect::<Value>() }));
    }
    let rows = snapshots.into_iter().map(|snapshot| {
        [
            snapshot.name,
            word(snapshot.state),
            snapshot.lease,
            snapshot.bytes.map_or("-".into(), |bytes| ByteSize(bytes).to_string()),
            words::span(words::now_ms().saturating_sub(snapshot.created_at)),
            snapshot.expires_at.map_or("-".into(), words::until),
        ]
    });
    print::table(["NAME", "STATE", "LEASE", "SIZE", "AGE", "EXPIRES"], rows)
}

async fn delete(environment: &Environment, name: &SnapshotName, as_json: bool) -> Result<()> {
    if !progress::during("deleting the snapshot", delete_snapshot(environment, name.as_str()))
        .await?
    {
        let message = format!("there is no snapshot called {name}");
        let hint = "`host-harness snapshot list` shows them; for a host's, add its --company";
        return Err(Error::new(ErrorKind::InvalidRequest, "unknown_snapshot", message)
            .with_hint(hint)
            .into());
    }
    match as_json {
        true => print::json(&json!({ "name": name, "state": "deleted" })),
        false => print::line(format!("{name} deleted")),
    }
}

fn json(snapshot: &Snapshot) -> Value {
    json!({
        "name": snapshot.name,
        "state": word(snapshot.state),
        "lease": snapshot.lease,
        "image": snapshot.image,
        "bytes": snapshot.bytes,
        "createdAt": timestamp(snapshot.created_at),
        "expiresAt": snapshot.expires_at.map(timestamp),
    })
}
