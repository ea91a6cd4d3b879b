//! Sessions and tunnels, with OpenSSH's `ssh`.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use end_to_end::proxy::Proxy;
use end_to_end::{Bridge, Cli, Kind, TOKEN, eventually, has_program, is_alive, signal};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::json;

use crate::rig::{Running, Sandbox, finish, noise, read_until, rest};

fn bridge() -> Option<Bridge> {
    Bridge::start(Kind::Isolated, &[]).filter(|_| has_program("ssh"))
}

#[test]
fn a_command_has_its_streams_variables_and_status_whatever_the_paths_and_names_are() {
    let Some(bridge) = bridge() else { return };
    let mut cli = bridge.cli();
    let odd = "it's 100% \"odd\" $HOME #1.json";
    std::fs::rename(cli.path("config.json"), cli.path(odd)).unwrap();
    cli.options[1] = odd.into();
    assert!(!cli.ok(&["ssh-config"]).contains(TOKEN));
    let sandbox = Sandbox::start(&cli, "Dev_Box");

    let script = "pwd; echo \"$GREETING\" >&2; cat; exit 7";
    let done = finish(&mut sandbox.ssh(&["-A", "-o", "SetEnv=GREETING=hello"], script));
    assert_eq!((done.code, &*done.stderr), (Some(7), "hello\n"));
    assert_eq!(done.stdout, sandbox.sh("pwd"));
    assert!(!cli.path("home/.ssh/known_hosts").exists());

    let head = finish(&mut sandbox.ssh(&[], "yes | head -n 1"));
    assert_eq!((head.code, &*head.stdout, &*head.stderr), (Some(0), "y\n", ""));

    let killed = finish(&mut sandbox.ssh(&["-o", "LogLevel=DEBUG"], "kill -TERM $$"));
    assert!(killed.code == Some(255) && killed.stderr.contains("exit-signal"), "{killed:?}");
    for (options, complaint) in [
        (&["-o", "ExitOnForwardFailure=yes", "-R", "3000:localhost:3000"][..], "forwarding failed"),
        (&["-s"], "subsystem request failed"),
    ] {
        let refused = finish(&mut sandbox.ssh(options, "true"));
        assert!(refused.code == Some(255) && refused.stderr.contains(complaint), "{refused:?}");
    }
    let unknown = finish(&mut sandbox.tool("ssh", &["-F", "ssh_config", "nobody.sandbox", "true"]));
    assert!(unknown.stderr.contains("never had a lease nobody"), "{unknown:?}");

    let mut open = Running::start(&mut sandbox.ssh(&[], "echo up; sleep 600"));
    open.line();
    cli.ok(&["lease", "destroy", "Dev_Box"]);
    assert_eq!(open.code(), Some(255));
}

#[test]
fn a_terminal_has_its_kind_and_size_and_a_closed_session_ends_all_but_what_nohup_started() {
    let Some(bridge) = bridge() else { return };
    let cli = bridge.cli();
    let sandbox = Sandbox::start(&cli, "dev");
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, []).unwrap().into_string().unwrap();
    let terminal = rustix::fs::open(name, flags.into(), rustix::fs::Mode::empty()).unwrap();
    let mut keys = std::fs::File::from(master);
    let resize = |keys: &_, ws_row, ws_col| {
        tcsetwinsize(keys, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap()
    };
    resize(&keys, 30, 100);
    let mut shell = Running::start(sandbox.ssh(&[], "").env("TERM", "vt100").stdin(terminal));

    keys.write_all(b"echo \"$TERM $(stty size).\"\n").unwrap();
    shell.read_until("vt100 30 100.");
    resize(&keys, 50, 132);
    signal(&mut shell.0, Signal::WINCH);
    let script = "until [ \"$(stty size)\" = '50 132' ]; do sleep 0.05; done; echo re''sized\n";
    keys.write_all(script.as_bytes()).unwrap();
    shell.read_until("resized");

    let [kept, ended, deaf] = [0; 3].map(|_| format!("sleep 600.{}", fastrand::u32(1 << 30..)));
    writeln!(keys, "nohup {kept} & {ended}").unwrap();
    let mut other = Running::start(&mut sandbox.ssh(&[], &format!("trap '' HUP; echo up; {deaf}")));
    other.line();
    eventually("both run", || is_alive(&kept) && is_alive(&ended));
    for ssh in [&mut shell, &mut other] {
        signal(&mut ssh.0, Signal::KILL);
    }
    eventually("both have been ended", || !is_alive(&ended) && !is_alive(&deaf));
    assert!(is_alive(&kept));
}

#[test]
fn a_large_stream_is_exact_across_cuts_and_new_keys_while_another_channel_is_stuck() {
    let Some(mut bridge) = bridge() else { return };
    let proxy = Proxy::start(&bridge.url);
    let cli = Cli::with_config(&bridge.config(json!({ "bridgeBaseUrl": proxy.url })));
    let sandbox = Sandbox::start(&cli, "dev");
    let blob = noise(24 << 20);
    std::fs::write(cli.path("blob"), &blob).unwrap();
    let input = || std::fs::File::open(cli.path("blob")).unwrap();

    // Nobody reads this one's output, and it reads none of its input.
    let options = ["-M", "-S", "shared", "-o", "RekeyLimit=4M"];
    let mut stuck = Running::start(sandbox.ssh(&options, "yes").stdin(input()));
    stuck.line();
    proxy.cut_at_random(3, 50, 3 << 20);
    let mut copies = [0; 2]
        .map(|_| Running::start(sandbox.ssh(&["-S", "shared"], "echo up; cat").stdin(input())));
    copies.iter_mut().for_each(|copy| _ = copy.line());
    bridge.restart();
    for copy in &mut copies {
        assert!(rest(copy.0.stdout.as_mut().unwrap()).unwrap() == blob);
        assert_eq!(copy.code(), Some(0));
    }
    assert!(proxy.faults() >= 3, "the link was hardly cut");
    proxy.cut_at_random(0, 0, 1);
}

#[test]
fn a_tunnel_leads_to_the_sandboxs_localhost_and_nowhere_else() {
    let Some(bridge) = bridge() else { return };
    let cli = bridge.cli();
    let sandbox = Sandbox::serving(&cli, "dev", "127.0.0.1");
    let tunnels =
        [("good", "localhost:3000"), ("runner", "localhost:8420"), ("far", "far.invalid:80")];
    let tunnels = tunnels.map(|(name, to)| format!("-L{}:{to}", cli.path(name).display()));
    let options = ["-o", "LogLevel=INFO", &tunnels[0], &tunnels[1], &tunnels[2]];
    let mut ssh = Running::start(sandbox.ssh(&options, "echo up; cat").stdin(Stdio::piped()));
    ssh.line();
    let open = |name: &str, order: &str| {
        let mut stream = UnixStream::connect(cli.path(name)).unwrap();
        _ = writeln!(stream, "{order}");
        stream
    };

    let mut many: Vec<_> = (0..40).map(|number| open("good", &format!("echo\n{number}"))).collect();
    for (number, stream) in many.iter_mut().enumerate() {
        assert_eq!(read_until(stream, "\n"), format!("{number}\n"));
    }
    let mut stream = open("good", "listen whole");
    assert_eq!(rest(&stream).unwrap(), b"go on");
    stream.write_all(&noise(9 << 20)).unwrap();
    drop(stream);
    assert_eq!(sandbox.file("whole"), (9 << 20).to_string());

    for (name, complaint) in [("runner", "runner's own"), ("far", "only to localhost")] {
        assert_eq!(rest(open(name, "name")).unwrap_or_default(), b"");
        ssh.complains(complaint);
    }
    ssh.write("still here\n");
    ssh.read_until("still here");
}

#[test]
fn a_tunnel_leads_to_a_unix_socket_in_a_sandbox_on_either_bridge() {
    for kind in [Kind::Isolated, Kind::Workerd] {
        let Some(bridge) = Bridge::start(kind, &[]).filter(|_| has_program("ssh")) else { return };
        let cli = bridge.cli();
        let sandbox = Sandbox::serving(&cli, "dev", "./server.sock");
        let absolute = format!("{}/server.sock", sandbox.sh("pwd").trim());
        let tunnels = [("good", &*absolute), ("near", "./server.sock"), ("none", "/tmp/no.sock")];
        let tunnels = tunnels.map(|(name, to)| format!("-L{}:{to}", cli.path(name).display()));
        let options = tunnels.each_ref().map(String::as_str);
        let mut ssh = Running::start(sandbox.ssh(&options, "echo up; cat").stdin(Stdio::piped()));
        ssh.line();
        let open = |name: &str, order: &str| {
            let mut stream = UnixStream::connect(cli.path(name)).unwrap();
            _ = writeln!(stream, "{order}");
            stream
        };

        // These are more than the server's queue of connections holds.
        let many: Vec<_> = (0..20).map(|_| open("near", "name")).collect();
        many.iter().for_each(|stream| assert_eq!(rest(stream).unwrap(), b"dev", "{kind:?}"));
        let mut stream = open("good", "listen whole");
        assert_eq!(rest(&stream).unwrap(), b"go on");
        stream.write_all(&noise(3 << 20)).unwrap();
        drop(stream);
        assert_eq!(sandbox.file("whole"), (3 << 20).to_string());

        assert_eq!(rest(open("none", "name")).unwrap_or_default(), b"");
        ssh.complains("nothing can be reached at the socket /tmp/no.sock");
    }
}
