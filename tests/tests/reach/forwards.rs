//! `forward` and `--publish`.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use end_to_end::proxy::Proxy;
use end_to_end::{Bridge, Cli, Kind, eventually, has_bubblewrap, signal};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::rig::{Running, Sandbox, exchange, noise, order, read_until, rest};

#[track_caller]
fn assert_reset(mut stream: TcpStream) {
    // If a write met the reset first, a read sees only an end, but the next write fails.
    match rest(&stream) {
        Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
        Ok(_) => assert!(stream.write_all(b"?").is_err(), "it ended cleanly"),
    }
}

#[test]
fn a_download_and_an_upload_are_exact_across_cuts_and_a_restart_of_either_bridge() {
    for kind in [Kind::Isolated, Kind::Workerd] {
        let Some(mut bridge) = Bridge::start(kind, &[]) else { return };
        let proxy = Proxy::start(&bridge.url);
        let cli = Cli::with_config(&bridge.config(json!({ "bridgeBaseUrl": proxy.url })));
        let sandbox = Sandbox::serving(&cli, "dev", "127.0.0.1");
        // More than every buffer on the way holds, so that the restart comes in the middle.
        let blob = noise(32 << 20);
        std::fs::write(cli.path("blob"), &blob).unwrap();
        cli.ok(&["cp", "blob", "dev:blob"]);
        let (_forward, port) = sandbox.forward(3000);

        proxy.cut_at_random(14, 60, 3 << 20);
        let mut download = order(port, "send blob");
        let mut echo = order(port, "echo");
        let mut received = vec![0; 1 << 20];
        download.read_exact(&mut received).unwrap();
        echo.write_all(b"before").unwrap();
        read_until(&mut echo, "before");
        bridge.restart();
        received.extend(rest(&download).unwrap());
        assert!(received == blob, "{kind:?}: {} bytes came", received.len());
        assert!(exchange(&echo, &blob[..6 << 20]) == blob[..6 << 20], "{kind:?}");
        assert!(proxy.faults() >= 3, "{kind:?}: the link was hardly cut");
        proxy.cut_at_random(0, 0, 1);
    }
}

#[test]
fn each_side_can_end_alone_and_a_failure_is_a_reset_at_the_other() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let cli = bridge.cli();
    let sandbox = Sandbox::serving(&cli, "dev", "127.0.0.1");
    let (mut forward, port) = sandbox.forward(3000);

    let mut stream = order(port, "listen whole");
    assert_eq!(rest(&stream).unwrap(), b"go on");
    stream.write_all(&noise(3 << 20)).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(sandbox.file("whole"), (3 << 20).to_string());

    let mut stream = order(port, "reset");
    read_until(&mut stream, "part");
    stream.write_all(b"!").unwrap();
    assert_reset(stream);

    // Closing with bytes unread is a reset.
    let stream = order(port, "listen broken");
    stream.peek(&mut [0]).unwrap();
    drop(stream);
    assert_eq!(sandbox.file("broken"), "reset");

    let (mut other, unused) = sandbox.forward(3001);
    assert_reset(order(unused, "name"));
    other.complains("3001");

    let mut echo = order(port, "echo\nhello");
    let mut listening = order(port, "listen stopped");
    read_until(&mut echo, "hello");
    read_until(&mut listening, "go on");
    signal(&mut forward.0, Signal::INT);
    assert_eq!(forward.code(), Some(130));
    assert_reset(echo);
    assert_eq!(sandbox.file("stopped"), "reset");

    cli.ok(&["lease", "destroy", "dev"]);
    other.complains("error: lease dev has ended");
    assert_eq!(other.code(), Some(1));
    let late = cli.run(&["forward", "dev", "0:3000"]);
    assert!(late.code == Some(1) && late.stdout.is_empty(), "{late:?}");
}

#[test]
fn two_sandboxes_serve_one_port_at_once_and_outlast_the_background_bridge() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    let first = Sandbox::serving(&cli, "first", "127.0.0.1");
    let second = Sandbox::serving(&cli, "second", if has_ipv6 { "::1" } else { "0.0.0.0" });
    let (_first, first_port) = first.forward(3000);
    let (_second, second_port) = second.forward(3000);
    assert_eq!(rest(order(first_port, "name")).unwrap(), b"first");
    assert_eq!(rest(order(second_port, "name")).unwrap(), b"second");
    assert!(TcpStream::connect(("127.0.0.2", first_port)).is_err());
    if has_ipv6 {
        let stream = TcpStream::connect(("::1", first_port)).unwrap();
        assert_eq!(exchange(&stream, b"name\n"), b"first");
    }
    assert_eq!(cli.json(&["lease", "show", "second"])["ports"], json!([3000]));

    let mut echo = order(first_port, "echo\nbefore");
    read_until(&mut echo, "before\n");
    let folder = cli.path("home").display().to_string();
    let bridge = std::fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let line = std::fs::read_to_string(entry.path().join("cmdline")).ok()?;
        (line.contains("\0--background\0") && line.contains(&folder)).then_some(())?;
        Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
    });
    kill_process(bridge.unwrap(), Signal::KILL).unwrap();
    assert_eq!(exchange(&echo, b"after"), b"after");
}

#[test]
fn a_connection_past_the_cap_is_refused_and_the_others_go_on() {
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]) else { return };
    let cli = bridge.cli();
    let sandbox = Sandbox::serving(&cli, "dev", "127.0.0.1");
    let (mut forward, port) = sandbox.forward(3000);
    let open = std::iter::repeat_with(|| order(port, "echo\n!"))
        .take(600)
        .take_while(|mut stream| stream.read_exact(&mut [0; 2]).is_ok());
    let open: Vec<_> = open.collect();
    assert!((200..600).contains(&open.len()), "{} were let in", open.len());
    forward.complains("connections");
    assert_eq!(exchange(&open[0], b"still"), b"still");
}

#[test]
fn the_connections_of_a_killed_forward_give_way_to_new_ones_on_either_bridge() {
    for kind in [Kind::Isolated, Kind::Workerd] {
        let Some(bridge) = Bridge::start(kind, &[]) else { return };
        let cli = bridge.cli();
        let sandbox = Sandbox::serving(&cli, "dev", "127.0.0.1");
        let open = |port, count| {
            let streams: Vec<_> = (0..count).map(|_| order(port, "echo\n!")).collect();
            let is_answered = |mut stream: &TcpStream| stream.read_exact(&mut [0; 2]).is_ok();
            streams.into_iter().filter(is_answered).collect::<Vec<_>>()
        };
        let (_next, next_port) = sandbox.forward(3000);
        let mut kept = open(next_port, 1);
        let (mut killed, port) = sandbox.forward(3000);
        let lost = open(port, 200);
        assert_eq!(lost.len(), 200, "{kind:?}");
        signal(&mut killed.0, Signal::KILL);
        killed.code();

        eventually("the next forward has as many", || {
            kept.extend(open(next_port, 200 - kept.len()));
            kept.len() == 200
        });
        assert_eq!(exchange(&kept[0], b"the oldest"), b"the oldest", "{kind:?}");
    }
}

#[test]
fn a_bad_or_busy_port_is_refused_before_a_sandbox_starts() {
    let bridge = Bridge::plain();
    let cli = bridge.cli();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = format!("{}:3000", taken.local_addr().unwrap().port());
    for (ports, cause) in [
        (&["-p", "8420"][..], "runner"),
        (&["-p", "70000"], "1 to 65535"),
        (&["-p", "0.0.0.0:80:80"], "loopback"),
        (&["-p", &busy], "is in use"),
        (&["-p", "9:80", "-p", "9:81"], "given twice"),
        (&["-p", "0:80", "--detach"], "cannot be used with"),
    ] {
        let refused = cli.run(&[&["run"], ports, &["--", "true"]].concat());
        assert!(refused.code == Some(125) && refused.stderr.contains(cause), "{refused:?}");
    }
    assert_eq!(cli.json(&["lease", "list", "--all"])["leases"], json!([]));

    // This sandbox has our network, so the port is the server's own.
    let lease = cli.ok(&["lease", "acquire"]);
    let same = busy.replace(":3000", "");
    assert!(cli.ok(&["forward", lease.trim(), &same]).contains("needs no forward"));
    assert!(cli.run(&["forward", lease.trim(), &busy]).stderr.contains("is in use"));
}

#[test]
fn a_published_port_delivers_what_its_server_wrote_just_before_it_exited() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let server =
        "import socket; s = socket.create_server(('127.0.0.1', 8000)); print('up', flush=True)
s.accept()[0].sendall(b'x' * 20_000_000); exit(3)";
    let arguments = ["run", "--network", "none", "-p", "0:8000", "--", "python3", "-c", server];
    let mut run = Running::start(&mut cli.command(&arguments));
    run.complains("forwarding localhost:");
    let port: u16 = run.complains(" ").trim().parse().unwrap();
    run.line();
    assert_eq!(rest(TcpStream::connect(("127.0.0.1", port)).unwrap()).unwrap().len(), 20_000_000);
    assert_eq!(run.code(), Some(3));
}
