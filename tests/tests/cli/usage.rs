//! Help, mistakes in the arguments, completions, and which bridge a config means.

use std::process::Command;

use end_to_end::{Bridge, Cli, Finished, binary};
use serde_json::{Value, json};

#[test]
fn the_help_has_everyday_commands_first_and_each_command_once() {
    let help = Cli::default().ok(&["--help"]);
    let order = [
        "Everyday commands:\n  agent ",
        "\n  run ",
        "\n  lease ",
        "\n\nSetting up and checking:\n  init ",
        "\n\nFor hosts and operators:\n",
        "\n  worker ",
        "--config",
    ];
    let places = order.map(|text| help.rfind(text).unwrap_or_else(|| panic!("{text:?}: {help}")));
    assert!(places.is_sorted() && help.matches("\n  worker ").count() == 1, "{help}");
    assert!(Cli::default().ok(&["help", "run"]).contains("Usage: host-harness run"));
}

#[test]
fn a_mistake_in_the_arguments_is_json_when_that_was_asked_for() {
    let cli = Cli::default();
    for (arguments, code, cause) in [
        (&["--json", "run", "--bogus"][..], 125, "unexpected argument '--bogus' found"),
        (&["run", "--bogus", "--json"], 125, "unexpected argument '--bogus' found"),
        (&["--json", "snapshot", "delete"], 2, "were not provided: <NAME>"),
        (&["--json", "lease"], 2, "subcommand"),
    ] {
        let finished = cli.run(arguments);
        let error = &serde_json::from_str::<Value>(&finished.stdout).unwrap()["error"];
        assert_eq!((finished.code, &error["code"]), (Some(code), &json!("invalid_request")));
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert_eq!(cli.run(&["run", "--bogus", "--", "echo", "--json"]).stdout, "");
}

/// What bash offers for the last of `words`.
fn offered(cli: &Cli, words: &[&str]) -> String {
    let script = r#"eval "$(host-harness completions bash)"
        COMP_WORDS=(host-harness "$@") COMP_CWORD=$#
        _clap_complete_host_harness host-harness "${!#}"; echo "${COMPREPLY[*]}""#;
    let path = format!("{}:/usr/bin:/bin", binary().parent().unwrap().display());
    let mut bash = Command::new("bash");
    bash.args(["-c", script, "bash"]).args(words).env_clear().env("HOME", cli.path("home"));
    let finished = Finished::from(bash.env("PATH", path).output().unwrap());
    assert_eq!(finished.stderr, "");
    finished.stdout.trim().into()
}

#[test]
fn completions_offer_subcommands_and_the_leases_of_the_bridge_on_the_line() {
    let cli = Cli::default();
    let bridge = Bridge::plain();
    assert_eq!(offered(&cli, &["conf"]), "conformance");
    assert_eq!(offered(&cli, &["attach", "pc"]), "");
    let named = bridge.cli();
    let [here, there] = [&cli, &named].map(|cli| cli.ok(&["lease", "acquire"]).trim().to_owned());
    assert_eq!(offered(&cli, &["run", "--lease", "pc"]), here);
    assert_eq!(offered(&cli, &["--config", &named.options[1], "attach", "pc"]), there);
    cli.ok(&["snapshot", "create", &here, "ready"]);
    assert_eq!(offered(&cli, &["run", "--from", "re"]), "ready");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(cli.ok(&["completions", shell]).contains("HOST_HARNESS_COMPLETE"));
    }
    cli.ok(&["lease", "destroy", &here]);
}

#[test]
fn a_config_that_names_no_bridge_means_the_local_one_except_to_validate() {
    let cli = Cli::with_config(&json!({ "requestedCwd": "/workspace/mine" }));
    assert!(cli.ok(&["run", "--", "pwd"]).ends_with("/workspace/mine\n"));
    cli.ok(&["doctor"]);
    let strict = cli.run(&["validate"]);
    assert!(strict.code == Some(1) && strict.stderr.contains("bridgeBaseUrl is required"));

    let blank = Cli::with_config(&json!({ "bridgeBaseUrl": "" })).run(&["run", "--", "true"]);
    assert!(blank.code == Some(125) && blank.stderr.contains("bridgeBaseUrl is required"));
    let misspelt = json!({ "bridgeUrl": "http://127.0.0.1:1", "bridgeAuthToken": "t" });
    let warned = Cli::with_config(&misspelt).run(&["run", "--", "true"]).stderr;
    assert!(
        warned.contains("on this machine") && warned.contains("mean bridgeBaseUrl?"),
        "{warned}"
    );
}
