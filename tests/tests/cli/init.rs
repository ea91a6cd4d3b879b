//! `init`.

use std::fs;
use std::process::Command;

use end_to_end::{Cli, binary, cargo, has_node, root};

#[track_caller]
fn succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn it_prints_the_steps_and_a_new_token_and_overwrites_nothing() {
    let cli = Cli::default();
    let said = cli.ok(&["init", "one"]);
    let token = said.split_once("Bridge token").unwrap().1.split_whitespace().next().unwrap();
    assert!(
        said.contains("npx wrangler deploy")
            && token.len() == 64
            && token.bytes().all(|byte| byte.is_ascii_hexdigit())
    );
    assert_ne!(cli.json(&["init", "two"])["bridgeAuthToken"], token);

    fs::write(cli.path("one/Dockerfile"), "edited").unwrap();
    assert_eq!(cli.run(&["init", "one"]).code, Some(1));
    assert_eq!(fs::read_to_string(cli.path("one/Dockerfile")).unwrap(), "edited");
}

#[test]
fn without_the_npm_package_the_image_gets_source_that_compiles() {
    let cli = Cli::default();
    assert_eq!(cli.json(&["init", "bridge"])["runner"], "source");
    assert!(
        fs::read_to_string(cli.path("bridge/Dockerfile"))
            .unwrap()
            .contains("\nARG RUNNER=source\n")
    );
    let target = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("init-source");
    succeeds(
        cargo()
            .current_dir(cli.path("bridge/runner/source"))
            .args([
                "check",
                "--offline",
                "--release",
                "--config",
                "profile.release.build-override.opt-level=0",
                "-p",
                "bridge-runner",
                "--target-dir",
            ])
            .arg(target),
    );
}

#[test]
fn inside_the_npm_package_the_image_gets_the_packaged_runner() {
    let cli = Cli::default();
    for folder in ["bin/linux-x64", "bridge-template/runner"] {
        fs::create_dir_all(cli.path(folder)).unwrap();
    }
    fs::write(cli.path("bridge-template/runner/evermore-runner"), "static").unwrap();
    // Copied by another process: one that has a program open for writing keeps it from starting.
    succeeds(Command::new("cp").arg(binary()).arg(cli.path("bin/linux-x64/host-harness")));
    succeeds(
        Command::new(cli.path("bin/linux-x64/host-harness")).arg("init").arg(cli.path("bridge")),
    );
    assert_eq!(fs::read(cli.path("bridge/runner/evermore-runner")).unwrap(), b"static");
    assert!(
        fs::read_to_string(cli.path("bridge/Dockerfile"))
            .unwrap()
            .contains("\nARG RUNNER=prebuilt\n")
    );
}

#[test]
fn a_fresh_template_passes_tsc_the_linter_and_a_dry_run() {
    if !has_node() {
        return;
    }
    let cli = Cli::default();
    cli.ok(&["init", "bridge"]);
    std::os::unix::fs::symlink(root().join("node_modules"), cli.path("bridge/node_modules"))
        .unwrap();
    fs::copy(root().join("eslint.config.js"), cli.path("bridge/eslint.config.js")).unwrap();
    for line in [
        "tsc",
        "eslint --max-warnings 0 src",
        "wrangler deploy --dry-run --containers-rollout=none",
    ] {
        let mut words = line.split(' ');
        let mut tool = Command::new(root().join("node_modules/.bin").join(words.next().unwrap()));
        succeeds(
            tool.args(words)
                .current_dir(cli.path("bridge"))
                .env("HOME", cli.path("home"))
                .env("WRANGLER_SEND_METRICS", "false")
                .env("WRANGLER_HIDE_BANNER", "true"),
        );
    }
}
