//! The released bridges and plugin, from git history.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use end_to_end::{Bridge, Kind, cargo, has_commit, root};
use host_harness::Provider;

use crate::fixtures;

const COMMIT: &str = "236a8cc";

/// The commit's files. They stay under `target`, so that they are built only once.
static SOURCE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(COMMIT);
    fs::create_dir_all(&folder).unwrap();
    // Its own test rig would need its own container engine, so it gets today's.
    let script = r#"
        git archive -o "$1/source.tar" "$0" && tar -xf "$1/source.tar" -C "$1" &&
        cp -p "$2" "$1/bridge/local/src/main.rs" && cp -p tests/workerd/worker/*.ts "$1/tests/workerd/worker""#;
    let mut unpack = Command::new("sh");
    unpack.args(["-c", script, COMMIT]).args([&folder, &fixtures::path("main.rs")]);
    assert!(unpack.current_dir(root()).status().unwrap().success());
    folder
});

/// `EVERMORE_TEST_RELEASED`, which is a released `host-harness`, or else the little that is needed
/// of one, built without optimisation.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(given) = std::env::var_os("EVERMORE_TEST_RELEASED") {
        return given.into();
    }
    let mut build = cargo();
    build.args(["build", "--quiet", "--locked", "--package", "bridge-local", "--bins"]);
    build.args(["--target-dir", "target", "--config", r#"profile.dev.package."*".opt-level=0"#]);
    assert!(build.current_dir(&*SOURCE).status().unwrap().success());
    SOURCE.join("target/debug/bridge-local")
});

/// The released component. It is built without LTO, which would take longer than it saves.
pub fn plugin() -> Option<Provider> {
    if !has_commit(COMMIT) {
        return None;
    }
    let mut build = cargo();
    build.args(["rustc", "--quiet", "--locked", "--package", "plugin", "--crate-type", "cdylib"]);
    build.args(["--profile", "component", "--target", "wasm32-wasip2", "--target-dir", "target"]);
    build.args(["--config", "profile.component.lto=false"]);
    assert!(build.current_dir(&*SOURCE).status().unwrap().success());
    Some(Provider::from_file(&SOURCE.join("target/wasm32-wasip2/component/plugin.wasm")).unwrap())
}

/// A released bridge with released runners, which [`Bridge::restart`] upgrades to today's.
pub fn start(kind: Kind, variables: &[(&str, &str)]) -> Option<Bridge> {
    if !has_commit(COMMIT) {
        return None;
    }
    let bridge = Bridge::start_with(&PROGRAM, kind, variables)?;
    if kind == Kind::Workerd {
        let template = SOURCE.join("tests/workerd/worker/plain.ts");
        bridge.play(&format!("/redeploy?worker={}", template.display()));
    }
    Some(bridge)
}
