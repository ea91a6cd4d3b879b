//! Allow-lists, secrets and budgets as options, and what `usage` then shows.

use std::io::{Read, Write};
use std::net::TcpListener;

use end_to_end::{Bridge, Cli, Finished, Kind};
use serde_json::json;

use crate::{refused, words};

const KEY: &str = "the-real-value-of-the-key";

fn with_key(cli: &Cli, line: &str) -> Finished {
    cli.command(&words(line)).env("KEY", KEY).env("EMPTY", "").output().unwrap().into()
}

#[test]
fn an_option_that_would_widen_the_config_or_is_malformed_starts_nothing_and_a_narrower_one_holds() {
    let bridge = Bridge::plain();
    let cli = &Cli::with_config(&bridge.config(json!({
        "allowedHosts": "*.example.com, npm", "protectedVariables": ["KEY=api.example.com"],
        "maxCostUsd": "1",
    })));
    std::fs::write(cli.path("blank.sh"), "\r\n").unwrap();
    for (options, cause) in [
        ("--allow-host example.org", "allowedHosts does not allow example.org"),
        ("--allow-host *", "allowedHosts does not allow"),
        ("--allow-host=", "names no host"),
        ("--allow-host a..b", "\"a..b\""),
        ("--secret HOME=example.org", "allowedHosts does not allow example.org"),
        ("--secret KEY=www.example.com", "gives KEY other hosts"),
        ("--secret HOME", "is given no hosts"),
        ("--secret UNSET=a.example.com", "empty or not set"),
        ("--secret EMPTY=a.example.com", "empty or not set"),
        (&format!("--secret KEY={KEY}"), "never the value itself"),
        ("--budget 1.01", "above the config's maxCostUsd, $1.00"),
        ("--budget 0", "above zero"),
        ("--budget 1,5", "with a point"),
        ("--sleep-after 1500ms", "whole seconds"),
        ("--from ../x", "is not a snapshot name"),
        ("--setup blank.sh", "is empty"),
        ("--setup missing.sh", "can't be read"),
        ("--lease any --allow-host npm", "lease network"),
    ] {
        let Finished { code, stderr, .. } = with_key(cli, &format!("run {options} -- true"));
        assert!(
            code == Some(125) && stderr.contains(cause) && !stderr.contains(KEY),
            "{options}: {stderr}"
        );
    }
    assert_eq!(cli.json(&words("lease list --all"))["leases"], json!([]));

    let cli = &Cli::with_config(&bridge.config(json!({ "maxCostUsd": 2, "whenIdle": "sleep" })));
    cli.ok(&words("lease acquire --name less --budget 1 --when-idle end"));
    cli.ok(&words("run --lease less true"));
    cli.ok(&words("lease resume less"));
    assert_eq!(cli.json(&words("lease show less"))["budget"]["usd"], 1.0);
}

/// The address of a web server that answers every request.
fn server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = stream.read(&mut [0; 4096]);
            _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nhi");
        }
    });
    address
}

#[test]
fn a_lease_keeps_its_secret_outside_and_its_allow_list_can_be_read_and_changed() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let cli = &bridge.cli();
    let first = server();
    let second = server();
    let acquire =
        format!("lease acquire --name net --allow-host {first} --secret KEY=api.example.com");
    assert_eq!(with_key(cli, &acquire).stdout, "net\n");
    for options in ["", "--secret KEY", "--secret KEY=api.example.com", "--env KEY"] {
        let seen = with_key(cli, &format!("run --lease net {options} -- printenv KEY"));
        assert!(seen.code == Some(0) && !seen.stdout.contains(KEY), "{options}: {seen:?}");
    }
    let moved = with_key(cli, "run --lease net --secret KEY=example.org true");
    assert!(moved.stderr.contains("not have KEY protected for those hosts"), "{moved:?}");
    refused(cli, "run --lease net --secret HOME=example.org true", "does not have HOME protected");

    refused(cli, "lease network net --suggest", "would allow them all");

    let get = |address: &str| cli.run(&["run", "--lease", "net", "curl", "-s", address]).stdout;
    assert_eq!(get(&first), "hi");
    assert_ne!(get(&second), "hi");
    cli.ok(&words(&format!("lease network net --close --allow {second}")));
    assert_eq!(get(&second), "hi");
    assert_ne!(get(&first), "hi");
    let traffic = cli.json(&words("lease network net"));
    assert_eq!(traffic["protectedVariables"], json!({ "KEY": ["api.example.com"] }));
    let counts =
        traffic["asked"].as_array().unwrap().iter().map(|it| [&it["allowed"], &it["blocked"]]);
    // A port that is not listed is the sandbox's own, so the gateway hears nothing of it.
    assert_eq!(json!(counts.collect::<Vec<_>>()), json!([[1, 0], [1, 0]]));
    assert_eq!(cli.json(&words("lease show net"))["allowedHosts"], json!([second]));
    let mut both = [first, second];
    both.sort();
    assert_eq!(cli.json(&words("lease network net --suggest")), json!({ "allowedHosts": both }));
}

#[test]
fn a_budget_warns_and_stops_a_run_and_usage_counts_it() {
    let cli = &Cli::default();
    cli.ok(&words("lease acquire --name paid --agent =1+1 --when-idle sleep"));
    // Both sleep, and the new one is woken to be closed. Neither lets the command pass for a success.
    let runs = ["run", "run --lease paid"].map(|run| {
        let mut command = cli.command(&words(run));
        command.args(words("--budget 0.0002 sh -c")).arg("trap 'exit 0' TERM; sleep 600 & wait");
        command.spawn().unwrap()
    });
    for run in runs {
        let Finished { code, stderr, .. } = run.wait_with_output().unwrap().into();
        let (warning, error) = stderr.split_once("error: ").expect(&stderr);
        assert!(warning.contains("% of its budget of $0.0002"), "{stderr}");
        assert!(code == Some(125) && error.contains("budget"), "{code:?}: {stderr}");
    }
    refused(cli, "run --lease paid true", "budget");
    cli.ok(&words("run --lease paid --budget 1 true"));
    let listed = &cli.json(&words("lease list"))["leases"][0];
    assert!(listed["usage"]["costUsd"].as_f64() > Some(0.0), "{listed}");
    cli.ok(&words("lease destroy paid"));

    let report = cli.json(&words("usage --since 7d --by agent"));
    assert!(
        report["total"]["boots"] == 4 && report["total"]["runningMs"].as_u64() > Some(0),
        "{report}"
    );
    let csv = cli.ok(&words("usage --by agent --csv"));
    assert!(csv.starts_with("agent,boots,runningMs,") && csv.contains("\n'=1+1,2,"), "{csv}");
    let table = cli.ok(&words("usage --since 2020-01-01"));
    let dated = format!(
        "an estimate, at Cloudflare's prices of {}",
        report["pricesDated"].as_str().unwrap()
    );
    assert!(table.contains('█') && table.contains(&dated), "{table}");
    refused(cli, "--json usage --csv", "choose one");
}
