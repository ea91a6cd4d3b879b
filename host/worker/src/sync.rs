//! `environmentSyncIn` and `environmentSyncOut`.

use std::path::PathBuf;

use host_sandbox::{FollowUp, Mapping, MappingKind, Result, Totals, Transfer, TransferLimits};
use serde::Deserialize;
use serde_json::json;

use crate::params::{StoredLease, timeout_ms};
use crate::quirks::Run;
use crate::rpc::{Failure, Reply, Request, ok};
use crate::state::Worker;

#[derive(Clone, Copy)]
pub enum Direction {
    In,
    Out,
}

#[derive(Deserialize)]
struct Params {
    lease: StoredLease,
    operations: Vec<Operation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Operation {
    operation_id: String,
    files: Vec<File>,
    post_upload_commands: Option<Vec<PostUpload>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    source_path: PathBuf,
    target_path: PathBuf,
    kind: Kind,
    mode: Option<u32>,
    exclude: Option<Vec<String>>,
    follow_symlinks: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    File,
    Directory,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PostUpload {
    command: String,
    cwd: Option<String>,
    timeout_ms: Option<f64>,
}

impl Worker {
    /// Operations run in order, as the host demands. It makes several calls to overlap them.
    pub async fn sync(&self, request: &Request, direction: Direction) -> Reply {
        let environment = self.environment(request).await?;
        let Params { lease, operations } = request.params()?;
        let lease = lease.required()?;
        let files = operations.iter().flat_map(|operation| &operation.files);
        if let Some(path) = files
            .flat_map(|file| [&file.source_path, &file.target_path])
            .find(|path| !path.is_absolute() || path.iter().any(|part| part == ".."))
        {
            return Err(Failure::invalid_params(format_args!(
                "{path:?} must be an absolute path without `..`"
            )));
        }
        let (run, _hold) = self.take_up(environment, lease).await?;
        let mut done = Vec::new();
        for Operation { operation_id, files, post_upload_commands } in operations {
            let mappings = files.into_iter().map(Mapping::from).collect();
            let steps = post_upload_commands.into_iter().flatten().map(FollowUp::from);
            let follow_ups: Vec<_> =
                steps.map(|step| FollowUp { script: run.follow_up(step.script), ..step }).collect();
            let moved = match direction {
                Direction::In => push(&run, mappings, &follow_ups).await,
                Direction::Out => pull(&run, mappings, &follow_ups).await,
            };
            let totals = match moved {
                Ok(totals) => totals,
                Err(error) => return Err(run.explain(error).await.into()),
            };
            done.push(json!({ "operationId": operation_id, "filesTransferred": totals.files, "bytesTransferred": totals.bytes }));
        }
        ok(&json!({ "operations": done }))
    }
}

async fn push(run: &Run, mut mappings: Vec<Mapping>, follow_ups: &[FollowUp]) -> Result<Totals> {
    let _copies = run.protect_files(&mut mappings).await?;
    let transfer = Transfer::push(mappings.clone());
    let totals = run.environment.sync(&run.lease, transfer, follow_ups).await?;
    run.after_push(&mappings).await?;
    Ok(totals)
}

async fn pull(run: &Run, mappings: Vec<Mapping>, follow_ups: &[FollowUp]) -> Result<Totals> {
    run.note_copy_back(&mappings).await?;
    let transfer = Transfer::pull(run.before_pull(mappings.clone()), TransferLimits::default());
    let totals = run.environment.sync(&run.lease, transfer, follow_ups).await?;
    run.after_pull(&mappings).await?;
    Ok(totals)
}

impl From<File> for Mapping {
    fn from(file: File) -> Self {
        Self {
            source: file.source_path,
            target: file.target_path,
            kind: match file.kind {
                Kind::File => MappingKind::File,
                Kind::Directory => MappingKind::Directory,
            },
            mode: file.mode,
            exclude: file.exclude.unwrap_or_default(),
            follow_symlinks: file.follow_symlinks.unwrap_or(false),
            gitignore: false,
        }
    }
}

impl From<PostUpload> for FollowUp {
    fn from(step: PostUpload) -> Self {
        Self { script: step.command, cwd: step.cwd, timeout_ms: timeout_ms(step.timeout_ms) }
    }
}
