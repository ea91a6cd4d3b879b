//! Results in the shapes that the host reads. `--json` prints the same ones.

use std::time::{Duration, UNIX_EPOCH};

use bridge_wire::usage::to_usd;
use host_sandbox::{
    Bridge, Ending, Finding, Grant, ProbeReport, Status, Stream, TextCapture, UsageTotals,
    Validation, word,
};
use serde::Serialize;
use serde_json::{Value, json};

pub fn validation(validation: &Validation) -> Value {
    let messages = |findings: &[Finding]| {
        findings.iter().map(|finding| finding.message.clone()).collect::<Vec<_>>()
    };
    let mut result = json!({
        "ok": validation.errors.is_empty(),
        "errors": messages(&validation.errors),
        "warnings": messages(&validation.warnings),
    });
    if let Some(normalized) =
        validation.normalized.as_ref().and_then(|text| serde_json::from_str(text).ok())
    {
        result["normalizedConfig"] = normalized;
    }
    result
}

pub fn probe(report: &ProbeReport) -> Value {
    let diagnostics = report.diagnostics.iter().map(|diagnostic| {
        let problem = &diagnostic.problem;
        let details = problem.hint.as_ref().map_or(json!({}), |hint| json!({ "hint": hint }));
        json!({ "severity": word(diagnostic.severity), "message": problem.message, "code": problem.code, "details": details })
    });
    let mut metadata = json!({ "provider": "cloudflare" });
    if let Some(Bridge { kind, version, isolation, capabilities, .. }) = &report.bridge {
        metadata["bridge"] = json!({ "kind": kind, "version": version, "isolation": word(isolation), "capabilities": capabilities });
    }
    json!({ "ok": report.ok, "summary": report.summary, "diagnostics": diagnostics.collect::<Vec<_>>(), "metadata": metadata })
}

pub fn grant(grant: &Grant) -> Value {
    let mut result =
        json!({ "providerLeaseId": grant.lease.id, "metadata": grant.lease.metadata_json() });
    if let Some(expires_at) = grant.expires_at {
        result["expiresAt"] = timestamp(expires_at).into();
    }
    result
}

/// Null unless the end of execution has been proved.
pub fn receipt(id: &str, ending: Ending) -> Value {
    match ending {
        Ending::Destroyed | Ending::Stopped => {
            json!({ "providerLeaseId": id, "state": word(ending) })
        }
        Ending::Kept | Ending::Unconfirmed => Value::Null,
    }
}

pub fn totals(totals: &UsageTotals) -> Value {
    json!({
        "boots": totals.boots,
        "runningMs": totals.running_ms,
        "cpuMs": totals.cpu_ms,
        "historyKibSeconds": totals.history_kib_seconds,
        "costUsd": to_usd(totals.nano_usd),
    })
}

/// RFC 3339, which ends with the year 9999.
pub fn timestamp(epoch_ms: u64) -> String {
    humantime::format_rfc3339_millis(
        UNIX_EPOCH + Duration::from_millis(epoch_ms.min(253_402_300_799_999)),
    )
    .to_string()
}

/// A command's two streams, on their way into an [`Execution`].
#[derive(Default)]
pub struct Captured {
    stdout: TextCapture,
    stderr: TextCapture,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution<'a> {
    exit_code: Option<i32>,
    signal: Option<&'a str>,
    timed_out: bool,
    stdout: &'a str,
    stderr: &'a str,
    metadata: Value,
}

impl Captured {
    pub fn stream(&mut self, stream: Stream) -> &mut TextCapture {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }

    /// Finish both streams first.
    pub fn execution<'a>(&'a self, status: &'a Status) -> Execution<'a> {
        let Self { stdout, stderr } = self;
        Execution {
            exit_code: if let Status::Exited(code) = status { Some(*code) } else { None },
            signal: if let Status::Signalled(name) = status { Some(name) } else { None },
            timed_out: *status == Status::TimedOut,
            stdout: stdout.text(),
            stderr: stderr.text(),
            metadata: json!({
                "truncated": stdout.is_truncated() || stderr.is_truncated(),
                "invalidUtf8Replaced": stdout.is_lossy() || stderr.is_lossy(),
                "stdoutBytes": stdout.total_bytes(),
                "stderrBytes": stderr.total_bytes(),
            }),
        }
    }
}
