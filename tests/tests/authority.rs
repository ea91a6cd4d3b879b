//! What a component can and can't do, shown with one that tries.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use end_to_end::{Canned, Cli, cargo};
use host_harness::{Environment, ErrorKind, ProbeReport, Provider, Result, Scope};
use serde_json::json;

static COMPONENT: LazyLock<PathBuf> = LazyLock::new(|| {
    // The folder in which the real component was built has its dependencies ready.
    let target = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("component");
    let build = "rustc --quiet --locked --package trespasser --crate-type cdylib --profile component --target wasm32-wasip2 --target-dir";
    assert!(cargo().args(build.split(' ')).arg(&target).status().unwrap().success());
    target.join("wasm32-wasip2/component/trespasser.wasm")
});

fn provider() -> Provider {
    Provider::from_file(&COMPONENT).unwrap()
}

fn environment(provider: &Provider, bridge: &str, act: &str) -> Environment {
    Environment::new(
        provider,
        &json!({ "bridgeBaseUrl": bridge }),
        Scope { environment_id: act.into(), ..Scope::default() },
    )
}

async fn attempt(provider: &Provider, act: &str) -> Result<ProbeReport> {
    environment(provider, "", act).probe().await
}

#[tokio::test]
async fn a_component_has_no_files_sockets_or_variables() {
    let provider = provider();
    let folder = tempfile::tempdir().unwrap();
    let server = Canned::http("200 OK", "");
    let secret = folder.path().join("secret");
    let planted = folder.path().join("planted");
    std::fs::write(&secret, "secret").unwrap();
    for act in [
        format!("read {}", secret.display()),
        "read Cargo.toml".into(),
        format!("write {}", planted.display()),
        format!("connect {}", server.address),
    ] {
        assert!(!environment(&provider, &server.url(), &act).probe().await.unwrap().ok, "{act}");
    }
    assert!(!planted.exists());
    assert_eq!(server.connections(), 0);
    assert_eq!(attempt(&provider, "variables").await.unwrap().summary, "0");
}

#[tokio::test]
async fn a_component_reaches_only_its_bridges_scheme_host_and_port() {
    let provider = provider();
    let other = Canned::http("200 OK", "");
    let bridge = Canned::http(&format!("302 Found\r\nlocation: {}", other.url()), "");
    let get = async |url: &str| {
        environment(&provider, &bridge.url(), &format!("get {url}")).probe().await.unwrap().summary
    };
    assert_eq!(get(&bridge.url()).await, "302");
    for url in [
        other.url(),
        format!("https://{}", bridge.address),
        bridge.url().replace("127.0.0.1", "localhost"),
        format!("http://{}@{}", bridge.address, other.address),
    ] {
        assert!(get(&url).await.contains("HttpRequestDenied"), "{url}");
    }
    assert!(
        attempt(&provider, &format!("get {}", bridge.url()))
            .await
            .unwrap()
            .summary
            .contains("HttpRequestDenied")
    );
    assert_eq!((bridge.connections(), other.connections()), (1, 0));
}

#[tokio::test]
async fn an_endless_loop_holds_up_no_other_call_and_ends_at_its_deadline() {
    let provider = provider();
    tokio::select! {
        biased;
        looped = attempt(&provider, "loop") => panic!("{looped:?}"),
        counted = attempt(&provider, "count") => assert!(counted.unwrap().ok),
    }
    let error = environment(&provider, "", "loop")
        .limited_to(Duration::from_millis(300))
        .probe()
        .await
        .unwrap_err();
    assert_eq!((error.kind, error.code.as_str()), (ErrorKind::Component, "deadline"));
}

#[tokio::test]
async fn endless_allocation_or_a_panic_costs_one_call() {
    let provider = provider();
    for (act, code) in [("allocate", "out_of_memory"), ("hoard", "trap"), ("panic", "trap")] {
        assert_eq!(attempt(&provider, act).await.unwrap_err().code, code, "{act}");
        assert!(attempt(&provider, "count").await.unwrap().ok);
    }
}

#[tokio::test]
async fn no_call_sees_the_memory_of_another() {
    let provider = provider();
    for _ in 0..3 {
        assert_eq!(attempt(&provider, "count").await.unwrap().summary, "0");
    }
}

#[test]
fn another_component_can_be_loaded_and_a_file_that_is_none_is_refused() {
    let cli = Cli::default();
    std::fs::write(cli.path("copy.wasm"), Provider::WASM).unwrap();
    assert_eq!(cli.ok(&["run", "--component", "copy.wasm", "--", "echo", "hi"]), "hi\n");
    std::fs::write(cli.path("text.wasm"), "hello").unwrap();
    for file in ["text.wasm", "missing.wasm"] {
        let finished = cli.run(&["run", "--component", file, "--", "true"]);
        assert!(
            finished.code == Some(125)
                && finished.stderr.starts_with(&format!("error: {file} can't be loaded")),
            "{finished:?}"
        );
    }
    let lacking = cli.run(&["manifest", "--component", COMPONENT.to_str().unwrap()]);
    assert!(lacking.code == Some(1) && lacking.stderr.contains("configuration"), "{lacking:?}");
}
