//! `validate` and `probe`: what the host would see.

use host_harness::{Severity, word};
use host_worker::shapes;

use super::global::{Global, Outcome};
use super::print::{self, refusal};
use super::target::Target;
use super::{config_file, progress};

pub async fn validate(global: &Global) -> Outcome {
    let path = global
        .config
        .as_ref()
        .ok_or_else(|| refusal("there is no config to check", "name one with --config FILE"))?;
    let provider = global.provider()?;
    let validation =
        provider.validate_config(&config_file::with_token(config_file::read(path)?).text()).await?;
    let mut result = shapes::validation(&validation);
    // A misspelt key may hold a secret too.
    let secret_keys = provider.secret_keys().await?;
    let is_secret = |key: &String| {
        secret_keys.contains(key)
            || ["tok", "secret", "auth", "key"].iter().any(|part| key.to_lowercase().contains(part))
    };
    let values = result
        .get_mut("normalizedConfig")
        .and_then(|config| config.as_object_mut())
        .into_iter()
        .flatten();
    values.filter(|(key, _)| is_secret(key)).for_each(|(_, value)| *value = "[redacted]".into());
    if global.json {
        print::json(&result)?;
    } else {
        validation.errors.iter().for_each(|error| print::remark("error", &error.message));
        validation.warnings.iter().for_each(|warning| print::warning(&warning.message));
        if let Some(config) = result.get("normalizedConfig") {
            print::remark("ok", "the config is valid, and the host would save it as");
            print::json(config)?;
        }
    }
    Ok(u8::from(!validation.errors.is_empty()))
}

pub async fn probe(global: &Global) -> Outcome {
    let probe =
        async |target: Target| Ok(progress::during("probing", target.environment.probe()).await?);
    let report = Target::one_off(global, config_file::of(global)?, probe).await?;
    if global.json {
        print::json(&shapes::probe(&report))?;
    } else {
        print::line(format!("{}: {}", if report.ok { "ok" } else { "failed" }, report.summary))?;
        let unsaid = report.diagnostics.iter().filter(|d| {
            d.severity != Severity::Error && !report.summary.contains(&d.problem.message)
        });
        unsaid.for_each(|diagnostic| {
            print::remark(&word(diagnostic.severity), &diagnostic.problem.message)
        });
    }
    Ok(u8::from(!report.ok))
}
