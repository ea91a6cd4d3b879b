//! A small blocking client of the protocol, for the tests of the runner and of the local bridge.
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use bridge_wire::command::Exit;
use bridge_wire::frame::{Decoder, Frame, Stream};
use serde_json::{Value, json};

const GIVE_UP: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Client {
    pub address: String,
    pub prefix: String,
    /// Header lines, each with its line end.
    pub headers: String,
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: BufReader<TcpStream>,
}

#[derive(Debug, Default)]
pub struct Ran {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub position: u64,
    pub stdout_ended: bool,
    pub exit: Option<Exit>,
}

impl Ran {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    pub fn code(&self) -> Option<i32> {
        self.exit.as_ref().unwrap().exit_code
    }

    pub fn signal(&self) -> Option<&str> {
        self.exit.as_ref().unwrap().signal.as_deref()
    }
}

impl Reply {
    pub fn text(mut self) -> String {
        std::io::read_to_string(&mut self.body).unwrap()
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        let status = self.status;
        let body = self.json();
        assert_eq!(status, 200, "{body}");
        body
    }

    /// Checks the status and the code, and returns the message.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        let got = self.status;
        let text = self.text();
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        assert_eq!((got, body["error"].as_str()), (status, Some(code)), "{text}");
        body["message"].as_str().unwrap().into()
    }

    /// Reads frames until `enough` or the stream's end, telling `checkpoint` of each one's offset.
    pub fn frames(mut self, enough: impl Fn(&Ran) -> bool, checkpoint: impl Fn(u64)) -> Ran {
        assert!(self.status == 200, "{}", self.text());
        let mut ran = Ran::default();
        let mut decoder = Decoder::default();
        let mut offset = 0;
        let mut buffer = vec![0; 1 << 16];
        let began = Instant::now();
        while let Ok(count @ 1..) = self.body.read(&mut buffer) {
            assert!(began.elapsed() < GIVE_UP, "the command is stuck: {}", ran.stderr);
            let mut bytes = &buffer[..count];
            while let Some(frame) = decoder.next(&mut bytes).unwrap() {
                match frame {
                    Frame::Output(stream, bytes) => {
                        offset += bytes.len() as u64;
                        match stream {
                            Stream::Stdout => ran.stdout.extend(bytes),
                            Stream::Stderr => ran.stderr += &String::from_utf8_lossy(bytes),
                        }
                    }
                    Frame::Position(at) => (ran.position, offset) = (at, at),
                    Frame::Checkpoint => checkpoint(offset),
                    Frame::Exit(exit) => ran.exit = Some(exit),
                    Frame::StdoutEnd => ran.stdout_ended = true,
                    Frame::Heartbeat => {}
                }
            }
            if enough(&ran) {
                break;
            }
        }
        ran
    }

    /// Hangs up once the output holds `text`.
    pub fn until(self, text: &str) -> Ran {
        let ran = self.frames(|ran| ran.text().contains(text), drop);
        assert!(ran.text().contains(text), "{ran:?}");
        ran
    }
}

impl Client {
    pub fn under(&self, path: &str) -> Self {
        Self { prefix: format!("{}{path}", self.prefix), ..self.clone() }
    }

    /// Speaks HTTP/1.0, so that a body simply ends with its connection. `route` is `METHOD /path`.
    pub fn open(&self, route: &str, length: usize) -> TcpStream {
        let (method, path) = route.split_once(' ').unwrap();
        let Self { address, prefix, headers } = self;
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(GIVE_UP)).unwrap();
        let head = format!(
            "{method} {prefix}{path} HTTP/1.0\r\n{headers}content-length: {length}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, route: &str, body: &[u8]) -> Reply {
        let mut stream = self.open(route, body.len());
        stream.write_all(body).unwrap();
        let mut body = BufReader::new(stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(body.read_line(&mut head).unwrap(), 0, "no reply to {route}");
        }
        Reply { status: head[9..12].parse().unwrap(), head, body }
    }

    /// Repeats the request while it is told to come back.
    pub fn call(&self, route: &str, body: Value) -> Reply {
        let reply =
            || Some(self.send(route, body.to_string().as_bytes())).filter(|it| it.status != 503);
        wait_for(route, reply)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call(&format!("GET {path}"), json!({}))
    }

    /// Starts `sh -c script`, with `more` laid over the start.
    pub fn start(&self, id: &str, script: &str, more: Value) -> Reply {
        let start = json!({ "argv": ["sh", "-c", script], "timeoutMs": 600_000 });
        self.call(&format!("PUT /commands/{id}"), merged(start, more))
    }

    /// Reads a command's stream to its end, acknowledging as asked.
    pub fn finish(&self, id: &str, reply: Reply) -> Ran {
        let ack = format!("POST /commands/{id}/ack");
        reply.frames(|_| false, |offset| drop(self.call(&ack, json!({ "offset": offset })).ok()))
    }

    pub fn attach(&self, id: &str, offset: usize) -> Ran {
        self.finish(id, self.get(&format!("/commands/{id}/output?offset={offset}")))
    }

    pub fn run(&self, script: &str, more: Value) -> Ran {
        let id = unique();
        self.finish(&id, self.start(&id, script, more))
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran = self.run(script, json!({}));
        assert_eq!(ran.code(), Some(0), "{script}: {}", ran.stderr);
        ran.text()
    }

    /// Leaves a process that has left its session and ignores TERM, and returns its marker.
    pub fn leave_a_daemon(&self) -> String {
        let marker = marker();
        self.sh(&format!("trap '' TERM; (setsid sleep {marker} &)"));
        wait_for("the daemon", || is_sleeping(&marker).then_some(()));
        marker
    }
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Digits that no other call in any test process gives.
pub fn unique() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{:08}{:06}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A time to sleep, by which [`is_sleeping`] finds the process.
pub fn marker() -> String {
    format!("600.{}", unique())
}

pub fn is_sleeping(marker: &str) -> bool {
    let wanted = format!("sleep\0{marker}\0");
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .any(|it| std::fs::read(it.path().join("cmdline")).is_ok_and(|it| it == wanted.as_bytes()))
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(began.elapsed() < GIVE_UP, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The first line that a server prints.
pub fn first_line(child: &mut std::process::Child) -> String {
    BufReader::new(child.stdout.take().unwrap())
        .lines()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default()
}

/// Sends TERM to a child that has not been waited for, and waits.
pub fn terminate(child: &mut std::process::Child) -> std::process::ExitStatus {
    use rustix::process::{Pid, Signal, kill_process};
    if child.try_wait().unwrap().is_none() {
        kill_process(Pid::from_child(child), Signal::TERM).unwrap();
    }
    child.wait().unwrap()
}
