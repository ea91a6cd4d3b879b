//! The login environment.

use serde_json::json;

use crate::Runner;

fn with_profile(profile: &str) -> Runner {
    let runner = Runner::new();
    std::fs::write(runner.home.path().join(".profile"), profile).unwrap();
    runner
}

#[test]
fn profiles_are_loaded_again_once_they_change_and_the_callers_variables_win() {
    let runner = with_profile("export A=profile B='two\nlines'");
    assert_eq!(
        runner.run("printf '%s' \"$A $B\"", json!({ "env": { "A": "$mine" } })).text(),
        "$mine two\nlines"
    );
    runner.sh("echo 'export PATH=/new:$PATH' >> ~/.bashrc");
    let path = runner.sh("echo $A $PATH");
    assert!(path.starts_with("profile /new:") && path.contains("/image/bin"), "{path}");
}

#[test]
fn unchanged_profiles_are_not_loaded_for_each_command() {
    let runner = with_profile("export LOADED_BY=$$");
    let loads: std::collections::HashSet<_> =
        (0..20).map(|_| runner.sh("echo $LOADED_BY")).collect();
    assert!(loads.len() < 10 && !loads.contains("\n"), "{loads:?}");
}

#[test]
fn a_noisy_broken_or_hanging_profile_keeps_what_it_had_set() {
    for rest in
        ["seq 1 100000; echo x >&2; read line", "set -e; false", "exit 3", "if then", "sleep 600"]
    {
        assert_eq!(
            with_profile(&format!("export A=set\n{rest}\n")).sh("echo $A"),
            "set\n",
            "{rest}"
        );
    }
    assert_eq!(with_profile("exec true").sh("echo runs"), "runs\n");
}
