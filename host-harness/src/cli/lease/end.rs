//! `lease release` and `lease destroy`.

use anyhow::Result;
use futures_util::StreamExt;
use host_harness::{Ending, Environment, Error, ErrorKind};
use serde_json::{Value, json};

use crate::cli::global::{Global, Outcome};
use crate::cli::{lookup, print, progress, sync};

/// How many leases are ended at once.
const AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub enum How {
    Release { cancel_active_work: bool },
    Destroy,
}

/// Ends each lease, whatever becomes of the others.
pub async fn run(global: &Global, environment: &Environment, ids: &[String], how: How) -> Outcome {
    let as_json = global.json;
    let ending = futures_util::stream::iter(ids)
        .map(async |id| (id, end(global, environment, id, how).await));
    let results: Vec<_> =
        progress::during("ending the lease", ending.buffered(AT_ONCE).collect()).await;
    let (mut reports, mut status) = (Vec::new(), 0);
    for (typed, result) in results {
        match result {
            Ok((id, ending)) if as_json => {
                reports.push(json!({ "providerLeaseId": id, "state": ending.as_str() }))
            }
            Ok((id, ending)) => print::line(format!("{id} {}", ending.as_str()))?,
            Err(error) if ids.len() == 1 => return Err(error),
            Err(error) => {
                status = 1;
                reports.push(json!({ "providerLeaseId": typed, "error": print::error(&error) }));
            }
        }
    }
    match &reports[..] {
        _ if !as_json => {}
        [only] => print::json(only)?,
        _ => print::json(&json!({ "leases": Value::from(reports) }))?,
    }
    Ok(status)
}

/// Gives the lease's whole id, and what became of it.
async fn end(
    global: &Global,
    environment: &Environment,
    typed: &str,
    how: How,
) -> Result<(String, Ending)> {
    let lease = match lookup::lease(environment, typed).await {
        // An older bridge forgets a lease as it ends, so a repeat looks like a mistake there.
        Err(error)
            if error.downcast_ref::<Error>().is_some_and(|it| it.kind == ErrorKind::LeaseLost)
                && !environment.describe().await?.can("register") =>
        {
            print::remark("note", format!("the bridge has no lease {typed}"));
            return Ok((typed.into(), Ending::Unconfirmed));
        }
        found => found?,
    };
    let ending = match how {
        How::Release { cancel_active_work } => {
            environment.release(&lease, cancel_active_work).await
        }
        How::Destroy => environment.destroy(&lease).await,
    };
    if ending == Ok(Ending::Destroyed) {
        // What can't be deleted now goes with age.
        _ = sync::workspace(global, environment, &lease).map(|workspace| workspace.forget());
    }
    Ok((lease.id, ending?))
}
