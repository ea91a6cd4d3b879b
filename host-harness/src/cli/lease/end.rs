//! `lease release` and `lease destroy`.

use anyhow::Result;
use futures_util::StreamExt;
use host_harness::{Closed, Disposal, Ending, Environment, Error, ErrorKind, SavedWork, word};
use serde_json::{Value, json};

use crate::cli::global::Outcome;
use crate::cli::print::{self, refusal};
use crate::cli::{lookup, progress};

/// How many leases are ended at once.
const AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum How {
    /// If the lease is not one that is kept, it is closed.
    Release(Disposal),
    Close,
    Discard,
}

/// Ends each lease, whatever becomes of the others.
pub async fn run(environment: &Environment, ids: &[String], how: How, as_json: bool) -> Outcome {
    let ending =
        futures_util::stream::iter(ids).map(async |id| (id, end(environment, id, how).await));
    let results: Vec<_> =
        progress::during("ending the lease", ending.buffered(AT_ONCE).collect()).await;
    let mut reports = Vec::new();
    let mut status = 0;
    for (typed, result) in results {
        match result {
            Ok((id, closed)) => {
                status |= u8::from(matches!(closed, Closed::Asleep(_)));
                reports.push(report(&id, &closed, as_json)?);
            }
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

fn report(id: &str, closed: &Closed, as_json: bool) -> Result<Value> {
    let (state, saved) = match closed {
        Closed::Ended(ending, saved) => (word(ending), saved.as_ref()),
        Closed::Asleep(_) => ("asleep".into(), None),
    };
    if !as_json {
        print::line(format!("{id} {state}"))?;
    }
    print::kept_work(closed.note(id));
    let mut report = json!({ "providerLeaseId": id, "state": state });
    if let Some(saved) = saved {
        report["saved"] = saved.name().into();
    }
    Ok(report)
}

/// Gives the lease's whole id, and what became of it.
async fn end(environment: &Environment, typed: &str, how: How) -> Result<(String, Closed)> {
    if typed.contains('@') {
        delete_saved(environment, typed, how)?;
        return Ok((typed.into(), Closed::Ended(Ending::Destroyed, None)));
    }
    let sandbox = match lookup::sandbox(environment, typed).await {
        // An older bridge forgets a lease as it ends, so a repeat looks like a mistake there.
        Err(error)
            if error.downcast_ref::<Error>().is_some_and(|it| it.kind == ErrorKind::LeaseLost)
                && !environment.describe().await?.can("register") =>
        {
            print::note(format!("the bridge has no lease {typed}"));
            return Ok((typed.into(), Closed::Ended(Ending::Unconfirmed, None)));
        }
        found => found?,
    };
    let closed = match how {
        How::Release(disposal) if environment.run_terms(sandbox.lease()).await?.is_kept => {
            Closed::Ended(environment.finish(sandbox.lease(), disposal).await?, None)
        }
        How::Release(_) | How::Close => sandbox.close().await?,
        How::Discard => sandbox.discard().await?,
    };
    Ok((sandbox.id().into(), closed))
}

fn delete_saved(environment: &Environment, name: &str, how: How) -> Result<()> {
    let saved = lookup::saved(environment, name)?.pop().ok_or_else(|| lookup::not_saved(name))?;
    if how != How::Discard {
        let hint = format!("`host-harness lease destroy --force {name}` discards it");
        return Err(refusal(format!("{name} is saved work, and may be its only copy"), hint));
    }
    Ok(SavedWork::delete(saved)?)
}
