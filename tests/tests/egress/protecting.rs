//! Real tools use a protected variable, whose value is found nowhere that it should not be.

use std::path::Path;
use std::process::Command;

use end_to_end::{Finished, eventually};

use crate::rig::{Rig, STATE, VALUE};

const WHO: &str = r#"curl -sS -H "Authorization: Bearer $KEY" https://api.example/who"#;
const PUSH: &str = r#"
    git init -q repo && cd repo
    head -c 2000000 /dev/urandom > large && git add large
    git -c user.name=me -c user.email=me@example.com commit -qm pushed
    git remote add origin "https://me:$KEY@git.example/repo.git"
    git push -q origin HEAD:refs/heads/work"#;
const NODE: &str = r#"
    echo "//api.example/:_authToken=$KEY" > .npmrc
    npm install --no-audit --no-update-notifier --fetch-retries 0 \
        --registry https://api.example private-thing >&2
    node -p 'require("private-thing")'
    node -e 'fetch("https://api.example/who", { headers: { authorization: `Bearer ${process.env.KEY}` } })
        .then((it) => it.text()).then((it) => process.stdout.write(it))' 2>&1
    node -e 'fetch("https://other.example").then((it) => console.log(it.status))'"#;
const NODE_WITH_OPTIONS: &str = r#"
    const headers = { authorization: `Bearer ${process.env.KEY}` };
    fetch("https://api.example/who", { headers }).then((it) => it.text()).then((text) => {
        process.stdout.write(text);
        require("https").get("https://open.example/who", (it) => it.pipe(process.stdout));
    })"#;
const PYTHON: &str = r#"python3 - <<'END'
import os, ssl, urllib.request as web
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
request = web.Request("https://api.example/who", headers={"Authorization": "Bearer " + os.environ["KEY"]})
print(web.urlopen(request, context=strict).read().decode(), end="")
END"#;
const REQUESTS: &str = r#"python3 -c 'import os; from pip._vendor import requests
print(requests.get("https://api.example/who", auth=("me", os.environ["KEY"])).text, end="")'"#;
/// Prints all that a command can read and that is not the system's own.
const EVERYTHING: &str = r#"
    cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2> /dev/null || true
    find /workspace /tmp /var/tmp "$HOME" /.evermore-state /.evermore/egress -type f -size -1000k \
        -exec cat {} + 2> /dev/null || true"#;

pub fn story(mut rig: Rig) {
    let lease = &rig.acquire("--secret KEY=api.example,git.example --allow-host open.example");
    tools_use_it(&rig, lease);
    other_hosts_get_the_placeholder(&rig, lease);

    rig.cli.ok(&["snapshot", "create", lease, "kept"]);
    rig.restart();
    assert_eq!(rig.sh(lease, WHO), "known\n", "after a restart");
    let key = std::fs::read_to_string(rig.cli.path(STATE).join("egress-authority-v1.key")).unwrap();
    let fork = rig.cli.ok(&["lease", "fork", lease]);
    rig.cli.ok(&["lease", "sleep", lease]);
    for lease in [lease, fork.trim()] {
        // The remote's URL has the placeholder of before.
        let script = format!("{WHO}; git -C repo fetch -q; curl -sS https://other.example/");
        let said = rig.sh(lease, &script);
        assert!(said.starts_with("known\nBlocked by the sandbox: other.example"), "{said}");
        let seen = rig.sh(lease, EVERYTHING);
        assert!(seen.contains("KEY=npm_evermore_placeholder_"));
        assert!(!seen.contains(VALUE) && !seen.contains(key.lines().nth(2).unwrap()));
    }

    assert_eq!(holders(&rig, VALUE), "");
    assert!(holders(&rig, "git.example").contains(STATE), "the search finds nothing at all");
    let vault = rig.cli.path(STATE).join(format!("leases/{lease}.vault"));
    assert!(vault.exists());
    rig.cli.ok(&["lease", "destroy", lease]);
    rig.cli.ok(&["lease", "destroy", fork.trim()]);
    eventually("the sealed value has gone with its lease", || !vault.exists());

    let restored = rig.acquire("--from kept --allow-host api.example");
    let seen = rig.sh(&restored, EVERYTHING);
    assert!(seen.contains("me:npm_evermore_placeholder_") && !seen.contains(VALUE));
    let log = std::fs::read_to_string(rig.cli.path("bridge.log")).unwrap();
    assert!(log.contains(lease.as_str()) && !log.contains("/who"), "{log}");
}

fn tools_use_it(rig: &Rig, lease: &str) {
    rig.sh(lease, PUSH);
    let mut log = Command::new("git");
    log.current_dir(rig.cli.path("outside/repo.git")).args(["log", "--format=%s", "work"]);
    assert_eq!(Finished::from(log.output().unwrap()).stdout, "pushed\n");
    assert_eq!(rig.sh(lease, &format!("{WHO}\n{PYTHON}")), "known\nknown\n");
    // Under bubblewrap these are the machine's own, if it has them.
    if rig.engine.is_some() || Path::new("/usr/bin/npm").exists() {
        assert_eq!(rig.sh(lease, NODE), "installed\nknown\n403\n");
        let options = "NODE_OPTIONS=--max-old-space-size=2048";
        let run =
            ["run", "--lease", lease, "--env", options, "--", "node", "-e", NODE_WITH_OPTIONS];
        assert_eq!(rig.cli.ok(&run), "known\nstranger\n");
    }
    if rig.engine.is_some() {
        assert_eq!(rig.sh(lease, REQUESTS), "known\n");
    }
}

fn other_hosts_get_the_placeholder(rig: &Rig, lease: &str) {
    let elsewhere = ["https://open.example", "http://api.example"]
        .map(|origin| WHO.replace("https://api.example", origin));
    assert_eq!(rig.sh(lease, &elsewhere.join("\n")), "stranger\nstranger\n");

    let heard = rig.heard();
    let other_host = rig.sh(lease, &format!("{WHO} -H 'Host: open.example'"));
    assert!(other_host.contains("its Host header names another host"), "{other_host}");
    let other_name =
        "curl -sSk --connect-to ::api.example: -H 'Host: api.example' https://open.example";
    assert!(rig.sh(lease, other_name).contains("its TLS names another host"));
    assert_eq!(rig.heard(), heard);
}

/// The files that hold `text`, among the bridge's state, its log and the person's home.
fn holders(rig: &Rig, text: &str) -> String {
    let mut grep = Command::new("grep");
    grep.args(["-rlsF", text])
        .args([STATE, "bridge.log", "home", "tmp"].map(|it| rig.cli.path(it)));
    Finished::from(grep.output().unwrap()).stdout
}
