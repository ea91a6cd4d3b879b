//! The SFTP server, with OpenSSH's own clients.

use std::cell::Cell;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::json;

use crate::Runner;
use crate::client::unique;
use crate::connections::listen;

/// Runs a script in `here`, in which `./server` is a program that reaches a server in `there`.
fn with_server(runner: &Runner, here: &Path, there: &Path, script: &str) -> Output {
    let (listener, port) = listen("127.0.0.1");
    let id = unique();
    let relay =
        format!("#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/{port}\ncat <&3 &\ncat >&3\nkill $!");
    // Written by a child, since no file can be run while another test's fork holds it open.
    let script = format!("echo \"$0\" > server; chmod +x server; {script}");
    let start = json!({ "tool": "sftp", "cwd": there, "stdinOpen": true });
    let stream = runner.try_start(&id, start);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let client = listener.accept().unwrap().0;
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let mut buffer = vec![0; 1 << 18];
                    let mut offset = 0;
                    while let Ok(count @ 1..) = (&client).read(&mut buffer) {
                        offset = runner.feed(&id, offset, &buffer[..count], false);
                    }
                    runner.feed(&id, offset, &[], true);
                });
                let passed = Cell::new(0);
                let pass = |ran: &crate::client::Ran| {
                    (&client).write_all(&ran.stdout[passed.replace(ran.stdout.len())..]).is_err()
                };
                assert_eq!(stream.frames(pass, drop).code(), Some(0));
            });
        });
        let output = Command::new("sh").args(["-c", &script, &relay]).current_dir(here).output();
        // Ends the wait above, if the client never came.
        let _ = std::net::TcpStream::connect(("127.0.0.1", port));
        output.unwrap()
    })
}

#[test]
fn openssh_copies_trees_and_manages_files() {
    let runner = Runner::new();
    let here = tempfile::tempdir().unwrap();
    let there = tempfile::tempdir().unwrap();
    let here = here.path();
    let there = there.path();
    let run = |script: &str| {
        let output = with_server(&runner, here, there, script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {stderr}");
        format!("{}{stderr}", String::from_utf8_lossy(&output.stdout))
    };
    run("mkdir -p tree/many tree/empty; seq 300000 > 'tree/a é'; (cd tree/many; touch $(seq 150))
         chmod 750 tree/a*; chmod 444 tree/many/1; touch -d 2001-02-03 tree/a* tree/many
         scp -D ./server -rp tree host:copy");
    run("scp -D ./server -rp host:copy back");
    let list = "find . -printf '%p %m %Ts\\n' -type f -exec cksum {} + | sort";
    let [sent, stored, back] = [here.join("tree"), there.join("copy"), here.join("back")]
        .map(|tree| runner.run(list, json!({ "cwd": tree })).text());
    assert!(sent.lines().count() > 300 && sent == stored && sent == back, "{sent}\n{back}");

    fs::write(there.join("old"), "old").unwrap();
    fs::write(here.join("new"), "new").unwrap();
    let printed =
        run("printf '%s\\n' pwd 'put -f new' 'rename new old' 'ln -s old link' 'ln old hard' \
         'chmod 600 link' 'ls -l' 'get link got' 'rm hard' 'rmdir copy/empty' df '-get missing' \
         '-rename -l old link' '-put new \u{fffd}' | sftp -b - -D ./server");
    assert!(printed.contains(&format!("Remote working directory: {}", there.display())));
    assert!(printed.contains("\nlrwxrwxrwx") && printed.contains("not found"), "{printed}");
    assert_eq!(fs::read_to_string(here.join("got")).unwrap(), "new");
    assert_eq!(fs::read_link(there.join("link")).unwrap(), Path::new("old"));
    assert_eq!(fs::metadata(there.join("old")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(runner.run("ls . copy", json!({ "cwd": there })).text().lines().count(), 8);
}

#[test]
fn a_stream_that_is_not_sftp_ends_with_a_reason() {
    let runner = Runner::new();
    let ran =
        runner.finish("a", runner.try_start("a", json!({ "tool": "sftp", "stdin": "aGVsbG8=" })));
    assert!(ran.code() == Some(1) && ran.stderr.contains("SFTP packet"), "{ran:?}");
}
