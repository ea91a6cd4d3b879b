//! Config rules and the manifest, through the real component.

use end_to_end::{Cli, overlay, root};
use host_harness::{Provider, Validation};
use serde_json::{Value, json};

const TOKEN: &str = "example-token-0123456789abcdef";

fn with(changes: &Value) -> Value {
    overlay(
        json!({ "bridgeBaseUrl": "https://bridge.example.com", "bridgeAuthToken": TOKEN }),
        changes.clone(),
    )
}

async fn validate(provider: &Provider, changes: &Value) -> Validation {
    provider.validate_config(&with(changes).to_string()).await.unwrap()
}

fn normalized(validation: &Validation) -> Value {
    serde_json::from_str(validation.normalized.as_ref().unwrap_or_else(|| panic!("{validation:?}")))
        .unwrap()
}

#[tokio::test]
async fn the_smallest_config_gets_every_default() {
    let defaults = json!({
        "reuseLease": false, "keepAlive": false, "sleepAfter": "1h", "requestedCwd": "/workspace/evermore", "enableInternet": true,
        "timeoutMs": 300000, "bridgeRequestTimeoutMs": 30000, "sessionStrategy": "named", "sessionId": "evermore", "normalizeId": true,
        "installAgents": true, "hostTools": true, "history": true,
    });
    assert_eq!(
        normalized(&validate(&Provider::builtin().unwrap(), &json!({})).await),
        with(&defaults)
    );
}

#[tokio::test]
async fn what_people_type_gives_the_clean_value() {
    let cases = [
        (
            "bridgeBaseUrl",
            json!(" HTTPS://Bridge.Example.com:443/\r\n"),
            json!("https://bridge.example.com"),
        ),
        (
            "bridgeBaseUrl",
            json!("https://b.example.com/api/evermore-sandbox/v1/"),
            json!("https://b.example.com"),
        ),
        (
            "bridgeBaseUrl",
            json!("https://b.example.com/api/paperclip-sandbox/v1/health"),
            json!("https://b.example.com"),
        ),
        (
            "bridgeBaseUrl",
            json!("https://b.example.com/mount//api/evermore-sandbox/v2"),
            json!("https://b.example.com/mount"),
        ),
        ("bridgeBaseUrl", json!("http://localhost:8787//"), json!("http://localhost:8787")),
        ("bridgeBaseUrl", json!("http://127.9.9.9"), json!("http://127.9.9.9")),
        ("bridgeBaseUrl", json!("http://[::1]:1"), json!("http://[::1]:1")),
        (
            "bridgeBaseUrl",
            json!("https://xn--bcher-kva.example"),
            json!("https://xn--bcher-kva.example"),
        ),
        ("bridgeAuthToken", json!("\u{a0}abc\u{200b}\n"), json!("abc")),
        ("keepAlive", json!(" True "), json!(true)),
        ("normalizeId", json!("FALSE"), json!(false)),
        ("normalizeId", json!(""), json!(true)),
        ("timeoutMs", json!("60000\n"), json!(60000)),
        ("timeoutMs", json!(60000.0), json!(60000)),
        ("timeoutMs", json!(86_400_000), json!(86_400_000)),
        ("timeoutMs", Value::Null, json!(300000)),
        ("sleepAfter", json!("10 Minutes"), json!("10m")),
        ("sleepAfter", json!("060 mins"), json!("60m")),
        ("sleepAfter", json!("3600\u{a0}\u{200b}SECS"), json!("3600s")),
        ("sleepAfter", json!("10000000 hrs"), json!("10000000h")),
        ("sleepAfter", json!("1.5h"), json!("90m")),
        ("sleepAfter", json!("1h 30s"), json!("3630s")),
        ("sleepAfter", json!("2 days"), json!("48h")),
        ("requestedCwd", json!("/work//./app/"), json!("/work/app")),
        ("sessionStrategy", json!("Default"), json!("default")),
        ("sessionId", Value::Null, json!("evermore")),
        ("instanceType", json!("Standard-2"), json!("standard-2")),
        ("previewHostname", json!(" "), Value::Null),
        ("previewHostname", json!("https://*.Previews.Example/"), json!("previews.example")),
        (
            "previewHostname",
            json!("saved by an earlier release"),
            json!("saved by an earlier release"),
        ),
        ("whenIdle", json!("Sleep "), json!("sleep")),
        ("keepSandbox", json!(" Sleep-After-2m"), json!("sleep-after-2m")),
        (
            "agentVersions",
            json!("Claude@v2.1.0, @openai/codex@0.1.2-alpha.1\ncodex-acp==1.0.0 claude=2.1.0"),
            json!([
                "@anthropic-ai/claude-code@2.1.0",
                "@openai/codex@0.1.2-alpha.1",
                "@agentclientprotocol/codex-acp@1.0.0"
            ]),
        ),
        ("runnerLifecycleMode", json!("WARM"), json!("warm")),
        ("runnerIdleTimeoutMs", json!("60000"), json!(60000)),
        ("snapshot", json!(" node-24.1\n"), json!("node-24.1")),
        ("setupScript", json!("\u{feff}cd app\r\nnpm ci\r\n"), json!("cd app\nnpm ci")),
        ("maxCostUsd", json!("$.50"), json!(0.5)),
        ("maxCostUsd", json!("2.00 USD"), json!(2)),
        ("maxCostUsd", json!(0.000123), json!(0.000123)),
        ("previewPorts", json!("3000, 5173,3000"), json!([3000, 5173])),
        ("previewPorts", json!(["3000", null, 5173]), json!([3000, 5173])),
        ("previewPorts", json!(3000), json!([3000])),
        ("allowedHosts", json!([""]), Value::Null),
        (
            "allowedHosts",
            json!("NPM, https://Example.com/a?b\n*.example.org:8443"),
            json!(["npm", "example.com", "*.example.org:8443"]),
        ),
        (
            "allowedHosts",
            json!(["a.example, a.example", "http://intranet"]),
            json!(["a.example", "http://intranet"]),
        ),
        (
            "protectedVariables",
            json!("A=a.example,B.example, B = https://c.example/v1"),
            json!(["A=a.example,b.example", "B=c.example"]),
        ),
    ];
    let provider = Provider::builtin().unwrap();
    for (key, typed, clean) in cases {
        for given in [&typed, &clean] {
            let changes = overlay(json!({ "previewHostname": "p.example" }), json!({ key: given }));
            assert_eq!(
                normalized(&validate(&provider, &changes).await)[key],
                clean,
                "{key}: {given}"
            );
        }
    }
}

#[tokio::test]
async fn nonsense_is_refused_by_its_key_and_no_secret_is_quoted() {
    let cases = [
        (
            "bridgeBaseUrl",
            json!([
                null,
                " ",
                "bridge.example.com",
                "http://bridge.example.com",
                "http://127.0.0.1.example.com",
                "ftp://a.example",
                "https://",
                "https://a b",
                "https://https://a.example",
                format!("https://me:{TOKEN}@a.example"),
                "https://a.example?x",
                "https://a.example:99999",
                TOKEN,
                5
            ]),
        ),
        (
            "bridgeAuthToken",
            json!([null, "", format!("{TOKEN}\nmore"), format!("{TOKEN}é"), 12345, [TOKEN]]),
        ),
        ("keepAlive", json!(["maybe", 2, [], TOKEN])),
        ("reuseLease", json!([true])),
        (
            "timeoutMs",
            json!([0, -1, 1.5, 86_400_001, "60s", "60,000", "60.000", "NaN", true, 1e300]),
        ),
        ("bridgeRequestTimeoutMs", json!([0, "soon"])),
        (
            "sleepAfter",
            json!(["10", 10, "0s", "-1h", "1.5s", "10ms", "forever", "99999999999999999999h"]),
        ),
        ("requestedCwd", json!(["work", "~/work", "C:\\work", "/a/../b", "/a\u{0}b", 1])),
        ("sessionStrategy", json!(["nmaed", false])),
        ("sessionId", json!(["", "  ", "a\nb", 7])),
        ("instanceType", json!(["huge"])),
        ("whenIdle", json!(["slep", true])),
        ("keepSandbox", json!(["yes", true, "sleep-after-5m"])),
        (
            "agentVersions",
            json!([
                "2.1.0",
                "claude",
                "claude@latest",
                "claude@^2.1.0",
                "claude@2.1",
                "claude@2.1.0-$(id)",
                "left-pad@1.0.0",
                "claude@1.0.0 claude@2.0.0",
                TOKEN
            ]),
        ),
        ("runnerLifecycleMode", json!(["hot"])),
        ("runnerIdleTimeoutMs", json!([999, "5m"])),
        ("snapshot", json!(["a b", "../a", 1, "a".repeat(64)])),
        ("setupScript", json!([["npm ci"], "n\0p\0m\0", "#".repeat(65_537)])),
        ("maxCostUsd", json!([0, -1, "0,50", "1,000", "€1", "NaN", 1e9, true])),
        (
            "previewPorts",
            json!([0, 8420, 65536, "http", "3000-3010", [1.5], {}, Vec::from_iter(1..=33)]),
        ),
        ("allowedHosts", json!(["nmp", "a.*.example", "10.0.0.0/8", [true], TOKEN])),
        (
            "protectedVariables",
            json!(["KEY", "KEY=", "KEY=*", ["A=a.example", "b.example"], format!("KEY={TOKEN}"), { "KEY": TOKEN }]),
        ),
    ];
    let provider = Provider::builtin().unwrap();
    for (key, values) in cases {
        for value in values.as_array().unwrap() {
            let Validation { errors, normalized, .. } =
                validate(&provider, &json!({ key: value })).await;
            assert!(normalized.is_none() && errors.len() == 1, "{key}: {value}: {errors:?}");
            assert!(
                errors[0].message.starts_with(key) && !errors[0].message.contains(TOKEN),
                "{errors:?}"
            );
        }
    }
}

#[tokio::test]
async fn keys_that_conflict_are_refused_and_those_that_would_disappoint_are_warned_of() {
    let warm =
        |changes| overlay(json!({ "reuseLease": true, "runnerLifecycleMode": "warm" }), changes);
    let cases = [
        (warm(json!({ "whenIdle": "sleep" })), "", ""),
        (warm(json!({ "whenIdle": "slep" })), "whenIdle", ""),
        (warm(json!({ "keepAlive": true })), "", "whenIdle"),
        (warm(json!({ "reuseLease": false })), "", "runnerLifecycleMode"),
        (json!({ "reuseLease": true, "whenIdle": "sleep" }), "", "reuseLease"),
        (json!({ "enableInternet": false, "allowedHosts": "npm" }), "allowedHosts", ""),
        (
            json!({ "enableInternet": false, "protectedVariables": "A=a.example" }),
            "protectedVariables",
            "",
        ),
        (
            json!({ "enableInternet": false, "allowedHosts": [], "protectedVariables": [], "previewPorts": [] }),
            "",
            "",
        ),
        (json!({ "protectedVariables": "OPENAI_API_KEY=api.openai.com" }), "", ""),
        (json!({ "installAgents": false, "agentVersions": "codex@1.0.0" }), "agentVersions", ""),
        (json!({ "keepSandbox": "sleep-after-1h", "reuseLease": false }), "", ""),
        (json!({ "keepSandbox": "sleep-after-1h", "sleepAfter": "5m" }), "", "sleepAfter"),
        (json!({ "previewPorts": 3000 }), "previewHostname", ""),
        (json!({ "previewPorts": 3000, "bridgeBaseUrl": "http://localhost:8787" }), "", ""),
        (json!({ "previewHostname": "not a domain" }), "", "previewHostname"),
    ];
    let provider = Provider::builtin().unwrap();
    for (changes, refused, doubted) in cases {
        let Validation { errors, warnings, .. } = validate(&provider, &changes).await;
        let [errors, warnings] =
            [errors, warnings].map(|all| String::from_iter(all.into_iter().map(|it| it.key)));
        assert_eq!((&*errors, &*warnings), (refused, doubted), "{changes}");
    }
}

#[tokio::test]
async fn one_choice_sets_every_key_for_keeping_a_sandbox_and_without_it_those_keys_stand() {
    let provider = Provider::builtin().unwrap();
    let save = async |config: &Value| normalized(&validate(&provider, config).await);
    let keys = |config: &Value| {
        let names = ["reuseLease", "whenIdle", "keepAlive", "sleepAfter", "runnerLifecycleMode"];
        Value::from_iter(names.map(|name| config[name].clone()))
    };
    let by_keys = save(&json!({ "reuseLease": true, "keepAlive": true, "sleepAfter": "5m" })).await;
    assert_eq!(keys(&by_keys), json!([true, null, true, "5m", null]));
    assert_eq!(by_keys.get("keepSandbox"), None);
    let kept = save(&overlay(by_keys, json!({ "keepSandbox": "sleep-after-2m" }))).await;
    assert_eq!(keys(&kept), json!([true, "sleep", false, "2m", "warm"]));
    let dropped = save(&overlay(kept, json!({ "keepSandbox": "no" }))).await;
    assert_eq!(keys(&dropped), json!([false, "end", false, "1h", "inherit"]));
}

#[tokio::test]
async fn half_of_an_access_token_names_the_other_half() {
    let provider = Provider::builtin().unwrap();
    for (given, missing) in
        [("accessClientId", "accessClientSecret"), ("accessClientSecret", "accessClientId")]
    {
        assert_eq!(validate(&provider, &json!({ given: "half" })).await.errors[0].key, missing);
    }
}

#[tokio::test]
async fn unknown_keys_are_kept_and_only_the_hosts_own_go_without_a_warning() {
    let provider = Provider::builtin().unwrap();
    for (typo, nearest) in [
        ("timeout", "timeoutMs"),
        ("reuse_lease", "reuseLease"),
        ("cwd", "requestedCwd"),
        ("sleepAftr", "sleepAfter"),
        ("BRIDGE_AUTH_TOKEN", "bridgeAuthToken"),
    ] {
        let validation = validate(
            &provider,
            &json!({ typo: 1, "provider": "cloudflare", "streamRunLogs": false }),
        )
        .await;
        assert_eq!(validation.warnings.len(), 1);
        assert!(
            validation.warnings[0].message.ends_with(&format!("Did you mean {nearest}?")),
            "{:?}",
            validation.warnings
        );
        assert_eq!(
            (&normalized(&validation)[typo], &normalized(&validation)["streamRunLogs"]),
            (&json!(1), &json!(false))
        );
    }
}

#[tokio::test]
async fn a_near_miss_of_a_key_that_restricts_is_refused() {
    let provider = Provider::builtin().unwrap();
    for (typo, meant) in [
        ("allowedHost", "allowedHosts"),
        ("allowed_hosts", "allowedHosts"),
        ("enableInternt", "enableInternet"),
        ("protectedVariable", "protectedVariables"),
        ("Isolation", "isolation"),
        ("max_disk", "maxDisk"),
        ("maxCostUSD", "maxCostUsd"),
    ] {
        let Validation { errors, warnings, .. } = validate(&provider, &json!({ typo: "x" })).await;
        assert_eq!((errors.len(), warnings.len()), (1, 0), "{typo}");
        assert!(errors[0].message.contains(&format!("write {meant},")), "{errors:?}");
    }
}

#[tokio::test]
async fn this_machine_is_a_second_driver_that_asks_for_no_address_or_token() {
    let manifest = Provider::builtin().unwrap().manifest().await.unwrap();
    let driver = &manifest["environmentDrivers"][1];
    assert_eq!(driver["displayName"], "This machine");
    let schema = &driver["configSchema"];
    let has = |key| schema["properties"][key].is_object();
    assert_eq!(["bridgeBaseUrl", "bridgeAuthToken", "isolation"].map(has), [false, false, true]);
    assert!(schema["required"].is_null());
}

#[tokio::test]
async fn normalising_twice_changes_nothing() {
    let provider = Provider::builtin().unwrap();
    let manifest = provider.manifest().await.unwrap();
    let keys: Vec<_> = manifest["environmentDrivers"][0]["configSchema"]["properties"]
        .as_object()
        .unwrap()
        .keys()
        .collect();
    let pieces = [
        "https://a.example",
        "/api/evermore-sandbox",
        "/v1",
        "/",
        "/.",
        " ",
        "\n",
        "True",
        "10",
        "m",
        "a",
        "%2e",
        "\\",
        "default",
        "\u{feff}",
        "\r",
        ",",
        "A=",
        "*.",
        "npm",
    ];
    let mut accepted = 0;
    for seed in 0..4000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let text: String = (0..rng.usize(..5)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let key = keys[rng.usize(..keys.len())];
        let typed = if key == "bridgeBaseUrl" { format!("https://a.example{text}") } else { text };
        let first = validate(&provider, &json!({ key: typed })).await;
        assert_eq!(first.normalized.is_some(), first.errors.is_empty());
        if let Some(once) = &first.normalized {
            accepted += 1;
            assert_eq!(provider.validate_config(once).await.unwrap(), first, "seed {seed}");
        }
    }
    assert!(accepted > 1000);
}

#[tokio::test]
async fn an_unknown_key_that_is_near_no_other_gets_no_suggestion() {
    let provider = Provider::builtin().unwrap();
    for key in ["ok", "name", "region", "comment", "$schema", "é"] {
        let warnings = validate(&provider, &json!({ key: 1 })).await.warnings;
        assert_eq!(warnings[0].message, format!("\"{key}\" is not a known key and has no effect."));
    }
}

#[test]
fn validate_reads_files_as_editors_save_them_and_hides_the_token() {
    let cli = Cli::default();
    let text = serde_json::to_string_pretty(&with(&json!({ "bridgeAuthTokn": TOKEN })))
        .unwrap()
        .replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        std::fs::write(cli.path("c.json"), bytes).unwrap();
        let result = cli.json(&["validate", "--config", "c.json"]);
        assert_eq!(result["normalizedConfig"]["bridgeBaseUrl"], "https://bridge.example.com");
        assert!(!result.to_string().contains(TOKEN));
    }
}

#[test]
fn validate_takes_the_token_from_the_environment_and_fails_without_one() {
    let cli = Cli::with_config(
        &json!({ "bridgeBaseUrl": "https://bridge.example.com", "timeoutMs": "x" }),
    );
    let without = cli.run(&["validate"]);
    assert_eq!(without.code, Some(1));
    assert_eq!(
        without.stderr,
        "error: bridgeAuthToken is required: enter the Worker's BRIDGE_AUTH_TOKEN.\nerror: timeoutMs must be a whole number of milliseconds from 1 to 86400000, not \"x\".\n"
    );
    let cli = Cli::with_config(&json!({ "bridgeBaseUrl": "https://bridge.example.com" }));
    assert!(
        cli.command(&["validate"])
            .env("BRIDGE_AUTH_TOKEN", TOKEN)
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn a_file_that_is_no_config_gets_a_clear_error() {
    let cli = Cli::default();
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    let twice = br#"{"bridgeBaseUrl": "https://a.example", "bridgeAuthToken": "t", "keepAlive": true, "keepAlive": false}"#;
    for (bytes, cause) in [
        (&b"{\"a\": 1,}"[..], "line 1 column"),
        (b"", "not valid JSON"),
        (b"[]", "JSON object"),
        (b"{\"a\": \"\xff\"}", "not UTF-8"),
        (deep.as_bytes(), "not valid JSON"),
        (&[b' '; 2 << 20], "1 MiB"),
        (twice, "keepAlive is given twice"),
    ] {
        std::fs::write(cli.path("c.json"), bytes).unwrap();
        let finished = cli.run(&["validate", "--config", "c.json"]);
        assert!(finished.code == Some(1) && finished.stderr.contains(cause), "{finished:?}");
    }
}

#[test]
fn the_committed_manifest_is_current() {
    let committed = std::fs::read_to_string(root().join("manifest.json")).unwrap();
    assert!(
        Cli::default().ok(&["manifest"]) == committed,
        "manifest.json is stale: run `cargo xtask generate`"
    );
}

#[tokio::test]
async fn every_key_can_be_shown_by_the_hosts_form_and_is_in_the_manual() {
    let provider = Provider::builtin().unwrap();
    assert_eq!(provider.secret_keys().await.unwrap(), ["bridgeAuthToken", "accessClientSecret"]);
    let schema = provider.manifest().await.unwrap()["environmentDrivers"][0]["configSchema"].take();
    assert!(
        ["$ref", "oneOf", "anyOf", "uint"].iter().all(|word| !schema.to_string().contains(word))
    );
    assert_eq!(schema["properties"]["setupScript"]["format"], "textarea");
    let manual = std::fs::read_to_string(root().join("docs/configuration.md")).unwrap();
    for (index, (key, property)) in schema["properties"].as_object().unwrap().iter().enumerate() {
        assert!(
            ["type", "title", "description"].iter().all(|word| property[word].is_string()),
            "{key}"
        );
        assert_eq!(property["x-paperclip-advanced"] == true, index >= 2, "{key}");
        assert!(manual.contains(&format!("| `{key}` |")), "docs/configuration.md lacks {key}");
    }
}
