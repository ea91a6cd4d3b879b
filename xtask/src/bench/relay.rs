//! A TCP relay on loopback that delays what passes through it, and counts it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

pub struct Relay {
    pub url: String,
    totals: Arc<Totals>,
}

#[derive(Default)]
struct Totals {
    connections: AtomicU64,
    exchanges: AtomicU64,
    bytes: AtomicU64,
}

/// What has passed since the last look.
pub struct Counts {
    pub connections: f64,
    /// How often a connection turned from asking to answering, which is once for each request.
    pub exchanges: f64,
    /// In both directions.
    pub bytes: f64,
}

impl Relay {
    pub fn start(to: &str, round_trip: Duration) -> Result<Self> {
        let (listener, to) = (TcpListener::bind("127.0.0.1:0")?, to.replace("http://", ""));
        let relay =
            Self { url: format!("http://{}", listener.local_addr()?), totals: Arc::default() };
        let totals = relay.totals.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (to, totals) = (to.clone(), totals.clone());
                thread::spawn(move || join(client, &to, round_trip, &totals));
            }
        });
        Ok(relay)
    }

    pub fn take_counts(&self) -> Counts {
        let take = |total: &AtomicU64| total.swap(0, Relaxed) as f64;
        Counts {
            connections: take(&self.totals.connections),
            exchanges: take(&self.totals.exchanges),
            bytes: take(&self.totals.bytes),
        }
    }
}

/// One byte to an echo and back through a relay, which takes a little longer than it is asked to.
pub fn echo(round_trip: Duration) -> Result<impl FnMut() -> Result<()>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let relay = Relay::start(&listener.local_addr()?.to_string(), round_trip)?;
    thread::spawn(move || {
        listener.accept().and_then(|(stream, _)| io::copy(&mut &stream, &mut &stream))
    });
    let mut stream = TcpStream::connect(relay.url.replace("http://", ""))?;
    let mut ping = move || Ok(stream.write_all(b"?").and_then(|()| stream.read_exact(&mut [0]))?);
    ping().map(|()| ping)
}

fn join(client: TcpStream, to: &str, round_trip: Duration, totals: &Totals) -> io::Result<()> {
    totals.connections.fetch_add(1, Relaxed);
    // TCP's own handshake.
    thread::sleep(round_trip);
    let server = TcpStream::connect(to)?;
    let asking = AtomicBool::new(false);
    let count = |is_request: bool, length: usize| {
        totals.bytes.fetch_add(length as u64, Relaxed);
        totals
            .exchanges
            .fetch_add(u64::from(asking.swap(is_request, Relaxed) && !is_request), Relaxed);
    };
    thread::scope(|scope| {
        scope.spawn(|| carry(&client, &server, round_trip / 2, |length| count(true, length)));
        carry(&server, &client, round_trip / 2, |length| count(false, length))
    })
}

fn carry(
    mut from: &TcpStream,
    mut to: &TcpStream,
    delay: Duration,
    count: impl Fn(usize),
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (in_flight, arrivals) = mpsc::sync_channel::<(Instant, Vec<u8>)>(64);
    thread::scope(|scope| {
        scope.spawn(move || {
            for (due, bytes) in arrivals {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                to.write_all(&bytes)?;
            }
            to.shutdown(Shutdown::Write)
        });
        let mut buffer = vec![0; 256 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            count(length);
            if in_flight.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
        drop(in_flight);
    });
    Ok(())
}
