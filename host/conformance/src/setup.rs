//! Checks of the config, secrets and the connection, up to a running sandbox.

use anyhow::{Context, Result, ensure};
use host_sandbox::{ErrorKind, LeaseView};
use serde_json::{Value, json};

use crate::check::{Check, check};
use crate::fixture::{Fixture, changed, refused, same, same_bytes};

pub fn checks() -> Vec<Check> {
    vec![
        check!("the config is valid", valid).vital().doctor("correct those keys in the config"),
        check!("the token is saved as a secret reference", secret_reference),
        check!("a config typed carelessly gives the clean one", careless),
        check!("nonsense is refused, all at once and by key", nonsense),
        check!("an unknown key gets a warning that names the nearest", unknown_key),
        check!("the bridge can be reached", reachable).vital().doctor("check bridgeBaseUrl"),
        check!("the bridge takes the token", token).vital().doctor("check bridgeAuthToken"),
        check!("a request without a token is refused", strangers).doctor("anyone can run commands on your account: set the Worker's token with `npx wrangler secret put`"),
        check!("the bridge says what it is", kind).doctor("deploy the current bridge"),
        check!("a wrong token is named as the cause", wrong_token),
        check!("a probe passes", probe),
        check!("a sandbox starts, with its workspace", sandbox).vital().doctor("read the Worker's log with `npx wrangler tail`"),
    ]
}

async fn valid(fixture: &Fixture) -> Result<()> {
    let (normalized, warnings) = fixture.host.provider().normalize(&fixture.typed).await?;
    let saved = fixture.host.save(&normalized).await?;
    ensure!(fixture.host.save(&saved).await? == saved, "normalising twice changed the config");
    _ = fixture.saved.set(saved);
    fixture.remark.set(Vec::from_iter(warnings.into_iter().map(|it| it.message)).join(" "));
    Ok(())
}

async fn secret_reference(fixture: &Fixture) -> Result<()> {
    let saved = fixture.host.save(&example(json!({}))).await?;
    ensure!(
        !saved.to_string().contains("example-token"),
        "the manifest does not mark bridgeAuthToken as a secret-ref"
    );
    let dangling = example(json!({ "bridgeAuthToken": "11111111-1111-4111-8111-111111111111" }));
    refused(
        fixture.host.environment("any", &fixture.host.save(&dangling).await?).map(drop),
        ErrorKind::InvalidConfig,
        "bridgeAuthToken",
    )
}

/// A config that is only ever validated.
fn example(changes: Value) -> Value {
    let config = json!({ "bridgeBaseUrl": "https://bridge.example.com", "bridgeAuthToken": "example-token" });
    changed(config, &changes)
}

async fn careless(fixture: &Fixture) -> Result<()> {
    let typed = json!({
        "bridgeBaseUrl": " https://bridge.example.com/api/evermore-sandbox/v1/\n", "bridgeAuthToken": "example-token\r\n",
        "keepAlive": "True", "timeoutMs": "60000", "sleepAfter": null, "previewHostname": "",
    });
    let clean = example(json!({ "keepAlive": true, "timeoutMs": 60000 }));
    let provider = fixture.host.provider();
    same(
        provider.normalize(&format!("\u{feff}{typed}")).await?,
        provider.normalize(&clean.to_string()).await?,
    )
}

async fn nonsense(fixture: &Fixture) -> Result<()> {
    let config = json!({ "bridgeBaseUrl": "http://bridge.example.com", "reuseLease": true, "timeoutMs": "soon", "requestedCwd": "work" });
    let errors = fixture.host.provider().validate_config(&config.to_string()).await?.errors;
    let keys: Vec<_> = errors
        .iter()
        .filter(|error| error.message.contains(&error.key))
        .map(|error| error.key.as_str())
        .collect();
    same(keys, vec!["bridgeBaseUrl", "bridgeAuthToken", "requestedCwd", "timeoutMs", "reuseLease"])
}

async fn unknown_key(fixture: &Fixture) -> Result<()> {
    let config = example(json!({ "keep_alive": true, "provider": "cloudflare" }));
    let (_, warnings) = fixture.host.provider().normalize(&config.to_string()).await?;
    same(warnings.iter().map(|warning| warning.message.contains("keepAlive")).collect(), vec![true])
}

async fn reachable(fixture: &Fixture) -> Result<()> {
    match fixture.environment(json!({}))?.describe().await {
        // The next check reports that.
        Err(error) if error.code == "token" => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

async fn token(fixture: &Fixture) -> Result<()> {
    _ = fixture.bridge.set(fixture.environment(json!({}))?.describe().await?);
    Ok(())
}

async fn strangers(fixture: &Fixture) -> Result<()> {
    ensure!(fixture.environment(json!({}))?.refuses_strangers().await?, "the bridge let it in");
    Ok(())
}

async fn kind(fixture: &Fixture) -> Result<()> {
    let bridge = fixture.bridge.get().context("the bridge has not been asked")?;
    let version = bridge.version.as_deref().unwrap_or("unknown");
    fixture.remark.set(format!("{} bridge, version {version}", bridge.kind));
    Ok(())
}

async fn wrong_token(fixture: &Fixture) -> Result<()> {
    let wrong = fixture.host.store_secret("not-the-right-one");
    let report = fixture.environment(json!({ "bridgeAuthToken": wrong }))?.probe().await?;
    ensure!(!report.ok && report.summary.contains("token"), "the probe said: {}", report.summary);
    ensure!(
        !format!("{report:?}").contains("not-the-right-one"),
        "the probe's report holds the token"
    );
    Ok(())
}

async fn probe(fixture: &Fixture) -> Result<()> {
    let report = fixture.environment(json!({}))?.probe().await?;
    ensure!(report.ok, "{}", report.summary);
    Ok(())
}

async fn sandbox(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.open(json!({})).await?;
    let cwd = environment.realize_workspace(&lease, None).await?;
    same(lease.remote_cwd().as_ref(), Some(&cwd))?;
    _ = fixture.shared.set((environment, lease));
    same_bytes(fixture.sh("pwd").await?, format!("{cwd}\n"))?;
    let mut remark = cwd;
    if fixture.can("register") {
        let (environment, lease) = fixture.sandbox()?;
        let LeaseView { isolation, spec, .. } = environment.show(&lease.id).await?;
        let network = isolation.network_in_words(spec.network);
        remark += &format!("; commands are {}, with {network}", isolation.in_words());
    }
    fixture.remark.set(remark);
    Ok(())
}
