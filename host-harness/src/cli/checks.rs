//! `conformance` and `doctor`: running checks, with a line for each.

use anyhow::Result;
use clap::Args;
use host_harness::Config;
use host_harness::conformance::{Check, Report, Suite, Verdict, checks};
use serde_json::{Value, json};

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::print::{self, refusal};
use super::target::Target;
use super::{config_file, progress};

#[derive(Args)]
pub struct Conformance {
    /// Show the calls that each check made
    #[arg(long, short = 'v', alias = "verbose")]
    transcript: bool,
    /// Run only the checks with this text in their name, after those that `doctor` runs
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

impl Conformance {
    pub async fn run(self, global: &Global) -> Outcome {
        let text = self.only.unwrap_or_default();
        if !checks().iter().any(|check| check.name.contains(&text)) {
            return Err(refusal(
                format!("no check has {text:?} in its name"),
                "run without --only to see the names",
            ));
        }
        run(global, |check| check.in_doctor || check.name.contains(&text), self.transcript).await
    }
}

pub async fn doctor(global: &Global) -> Outcome {
    run(global, |check| check.in_doctor, false).await
}

async fn run(global: &Global, wanted: impl Fn(&Check) -> bool, transcript: bool) -> Outcome {
    let checks: Vec<_> = checks().into_iter().filter(wanted).collect();
    // A bridge's config goes to the checks as it is, since judging it is the first of them.
    let config = config_file::of(global)?;
    let check = async |config: &Config| {
        report(Suite::new(global.provider()?, &config.text()), &checks, global.json, transcript)
            .await
    };
    match config.is_local() {
        true => Target::one_off(global, config, async |target| check(&target.config).await).await,
        false => check(&config).await,
    }
}

async fn report(suite: Suite, checks: &[Check], as_json: bool, transcript: bool) -> Outcome {
    let mut interrupts = Interrupts::catch()?;
    let mut results = Vec::new();
    let all = async {
        for check in checks {
            let report = progress::during(check.name, suite.run(check)).await;
            if !as_json {
                print_line(check, &report, transcript)?;
            }
            results.push(result_json(check, &report, transcript));
        }
        anyhow::Ok(())
    };
    let printed = interrupts.unless(all).await;
    let left = interrupts
        .unless(progress::during("cleaning up", suite.clean_up()))
        .await
        .unwrap_or_default();
    left.iter().for_each(|error| print::remark("error", error));
    printed.transpose()?;

    let [passed, failed, skipped] = ["passed", "failed", "skipped"]
        .map(|verdict| results.iter().filter(|result| result["verdict"] == verdict).count());
    let limitations = suite.bridge().into_iter().flat_map(|bridge| &bridge.limitations);
    let ok = failed == 0 && left.is_empty() && interrupts.status().is_none();
    if as_json {
        let limitations: Vec<_> = limitations.map(|problem| json!({ "code": problem.code, "message": problem.message, "hint": problem.hint })).collect();
        print::json(
            &json!({ "ok": ok, "passed": passed, "failed": failed, "skipped": skipped, "checks": results, "limitations": limitations }),
        )?;
    } else {
        for problem in limitations {
            print::line(format!(
                "note: {}{}",
                problem.message,
                problem.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default()
            ))?;
        }
        print::line(format!("{passed} passed, {failed} failed, {skipped} skipped"))?;
    }
    Ok(interrupts.status().unwrap_or(u8::from(!ok)))
}

fn print_line(check: &Check, report: &Report, transcript: bool) -> Result<()> {
    let (mark, detail) = match &report.verdict {
        Verdict::Passed { remark } if remark.is_empty() => ("ok", String::new()),
        Verdict::Passed { remark } => ("ok", format!(": {remark}")),
        Verdict::Failed { cause, fix } => ("FAIL", format!(": {cause}\n{:15}fix: {fix}", "")),
        Verdict::Skipped { reason } => ("skip", format!(" ({reason})")),
    };
    print::line(format!("{mark:4} {:5} ms  {}{detail}", report.time.as_millis(), check.name))?;
    report
        .transcript
        .iter()
        .filter(|_| transcript)
        .try_for_each(|call| print::line(format!("{:17}{call}", "")))
}

fn result_json(check: &Check, report: &Report, transcript: bool) -> Value {
    let (verdict, detail, fix) = match &report.verdict {
        Verdict::Passed { remark } => ("passed", remark, None),
        Verdict::Failed { cause, fix } => ("failed", cause, Some(fix)),
        Verdict::Skipped { reason } => ("skipped", reason, None),
    };
    let mut result = json!({ "name": check.name, "verdict": verdict, "detail": detail, "fix": fix, "ms": report.time.as_millis() as u64 });
    if transcript {
        result["transcript"] = json!(report.transcript);
    }
    result
}
