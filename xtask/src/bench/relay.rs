//! A TCP relay on loopback that delays what passes through it, and counts it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

const READ_BYTES: usize = 256 << 10;
/// Enough for 2 GB a second over 50 ms, so that the link itself limits nobody.
const READS_IN_FLIGHT: usize = 512;

/// It goes on relaying after it is dropped.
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
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let to = to.replace("http://", "");
        let relay =
            Self { url: format!("http://{}", listener.local_addr()?), totals: Arc::default() };
        let totals = relay.totals.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let to = to.clone();
                let totals = totals.clone();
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
    let (in_flight, arrivals) = mpsc::sync_channel::<(Instant, Vec<u8>, usize)>(READS_IN_FLIGHT);
    // Buffers are used again, since fresh pages cost more than the copies do.
    let (emptied, spare) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            for (due, buffer, length) in arrivals {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                to.write_all(&buffer[..length])?;
                _ = emptied.send(buffer);
            }
            to.shutdown(Shutdown::Write)
        });
        loop {
            let mut buffer = spare.try_recv().unwrap_or_else(|_| vec![0; READ_BYTES]);
            let Ok(length @ 1..) = from.read(&mut buffer) else { break };
            count(length);
            if in_flight.send((Instant::now() + delay, buffer, length)).is_err() {
                break;
            }
        }
        drop(in_flight);
    });
    Ok(())
}
