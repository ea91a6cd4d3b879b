//! A bad network on loopback: a proxy in front of a bridge that does to each request what a test
//! tells it to.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, copy, sink};
use tokio::net::tcp::WriteHalf;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

/// Counts of bytes include the head.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    /// The bridge gets this much of the request, and both connections close.
    CutRequest(usize),
    /// The client gets this much of the reply, and both connections close.
    CutReply(usize),
    /// The client gets this much of the reply, and then nothing, with no close.
    Silence(usize),
    /// The bridge gets the request again after this long.
    Repeat(Duration),
    /// The client gets this, and the bridge nothing.
    Answer(Vec<u8>),
    /// The bridge gets the request with the first text replaced by the second, which is as long.
    Rewrite(&'static str, &'static str),
}

impl Fault {
    /// A whole reply. `headers` are lines without their ends.
    pub fn page(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Self {
        let headers = headers.iter().flat_map(|line| [*line, "\r\n"]);
        let body = body.as_ref();
        let headers = headers.collect::<String>();
        let length = body.len();
        let head = format!("HTTP/1.1 {status} Status\r\n{headers}content-length: {length}\r\n\r\n");
        Self::Answer([head.as_bytes(), body].concat())
    }
}

type Plan = Box<dyn FnMut(&str) -> Fault + Send>;

struct Shared {
    bridge: SocketAddr,
    plan: Mutex<Plan>,
    faults: AtomicU64,
}

/// Dropping it closes every connection.
pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    listens: watch::Sender<bool>,
}

impl Proxy {
    /// It begins with no faults.
    pub fn start(bridge_url: &str) -> Self {
        let bridge: SocketAddr = bridge_url.trim_start_matches("http://").parse().unwrap();
        assert!(bridge.ip().is_loopback());
        let plan = Mutex::new(Box::new(|_: &str| Fault::None) as Plan);
        let shared = Arc::new(Shared { bridge, plan, faults: AtomicU64::new(0) });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let socket = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let (listens, orders) = watch::channel(true);
        let served = shared.clone();
        let (tell, listening) = std::sync::mpsc::channel();
        std::thread::spawn(move || runtime.block_on(serve(socket, served, orders, tell)));
        listening.recv().unwrap();
        Self { url: format!("http://{address}"), shared, listens }
    }

    /// From now on `plan` is given each request's head, in lower case, and picks its fault.
    pub fn plan(&self, plan: impl FnMut(&str) -> Fault + Send + 'static) {
        *self.shared.plan.lock().unwrap() = Box::new(plan);
    }

    /// The next requests that have `marker` in their heads get `faults`, one each.
    pub fn strike(&self, marker: &'static str, faults: impl IntoIterator<Item = Fault>) {
        let mut faults = Vec::from_iter(faults).into_iter();
        self.plan(move |head| {
            head.contains(marker).then(|| faults.next()).flatten().unwrap_or(Fault::None)
        });
    }

    /// Cuts `percent` of all requests or their replies, at anything up to `most` bytes.
    pub fn cut_at_random(&self, seed: u64, percent: u8, most: usize) {
        let mut rng = fastrand::Rng::with_seed(seed);
        self.plan(move |_| {
            let scale = if rng.bool() { 500 } else { most };
            match rng.usize(..scale) {
                _ if rng.u8(..100) >= percent => Fault::None,
                at if rng.u8(..3) == 0 => Fault::CutRequest(at),
                at => Fault::CutReply(at),
            }
        });
    }

    /// Closes every connection and refuses new ones, or lets them in again.
    pub fn refuse(&self, refuses: bool) {
        self.listens.send_replace(!refuses);
    }

    /// How many faults have struck. A cut beyond the end of a reply doesn't.
    pub fn faults(&self) -> u64 {
        self.shared.faults.load(Relaxed)
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).map(|()| socket)
}

async fn serve(
    mut socket: TcpSocket,
    shared: Arc<Shared>,
    mut orders: watch::Receiver<bool>,
    listening: std::sync::mpsc::Sender<()>,
) {
    let address = socket.local_addr().unwrap();
    while orders.wait_for(|listens| *listens).await.is_ok() {
        let listener = socket.listen(1024).unwrap();
        let mut connections = tokio::task::JoinSet::new();
        _ = listening.send(());
        loop {
            tokio::select! {
                Ok((client, _)) = listener.accept() => drop(connections.spawn(relay(client, shared.clone()))),
                Some(_) = connections.join_next() => {}
                order = orders.wait_for(|listens| !listens) => if order.is_ok() { break } else { return },
            }
        }
        drop((listener, connections));
        // The port stays ours meanwhile. A child that another test has just forked may still have it.
        socket = loop {
            match bind(address) {
                Ok(socket) => break socket,
                Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        };
    }
}

/// Clients don't pipeline, so a reply is over when the next request comes.
async fn relay(mut client: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    let mut bridge = TcpStream::connect(shared.bridge).await?;
    client.set_nodelay(true)?;
    bridge.set_nodelay(true)?;
    let (from_client, mut to_client) = client.split();
    let mut from_client = BufReader::new(from_client);
    let mut fault = Fault::None;
    loop {
        let (head, mut request) = tokio::select! {
            request = read_request(&mut from_client) => request?,
            ended = pass_reply(&mut bridge, &mut to_client, &fault, &shared) => return ended,
        };
        fault = shared.plan.lock().unwrap()(&head);
        if matches!(fault, Fault::CutRequest(_) | Fault::Answer(_) | Fault::Repeat(_)) {
            shared.faults.fetch_add(1, Relaxed);
        }
        match fault {
            Fault::CutRequest(at) => {
                return bridge.write_all(&request[..at.min(request.len())]).await;
            }
            Fault::Answer(ref reply) => {
                to_client.write_all(reply).await?;
                continue;
            }
            Fault::Repeat(delay) => _ = tokio::spawn(repeat(shared.bridge, request.clone(), delay)),
            Fault::Rewrite(from, to) => {
                if let Some(at) = request.windows(from.len()).position(|it| it == from.as_bytes()) {
                    request[at..][..from.len()].copy_from_slice(to.as_bytes());
                    shared.faults.fetch_add(1, Relaxed);
                }
            }
            _ => {}
        }
        bridge.write_all(&request).await?;
    }
}

async fn read_request(
    client: &mut BufReader<impl AsyncRead + Unpin>,
) -> io::Result<(String, Vec<u8>)> {
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n") {
        if client.read_until(b'\n', &mut request).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let head = String::from_utf8_lossy(&request).to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    request.resize(head.len() + length.unwrap_or(0), 0);
    client.read_exact(&mut request[head.len()..]).await?;
    Ok((head, request))
}

async fn pass_reply(
    bridge: &mut TcpStream,
    client: &mut WriteHalf<'_>,
    fault: &Fault,
    shared: &Shared,
) -> io::Result<()> {
    let (Fault::CutReply(at) | Fault::Silence(at)) = fault else {
        return copy(bridge, client).await.map(drop);
    };
    copy(&mut (&mut *bridge).take(*at as u64), client).await?;
    // The fault comes with the first byte that is withheld, so the bridge has had the request.
    bridge.read_u8().await?;
    shared.faults.fetch_add(1, Relaxed);
    if let Fault::Silence(_) = fault {
        _ = copy(bridge, &mut sink()).await;
        std::future::pending::<()>().await;
    }
    Ok(())
}

async fn repeat(bridge: SocketAddr, request: Vec<u8>, delay: Duration) -> io::Result<u8> {
    tokio::time::sleep(delay).await;
    let mut bridge = TcpStream::connect(bridge).await?;
    bridge.write_all(&request).await?;
    bridge.read_u8().await
}
