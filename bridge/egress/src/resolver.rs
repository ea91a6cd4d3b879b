//! The sandbox's name server. It asks this machine only about names that the sandbox may reach.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bridge_runner::lock;
use bridge_wire::egress::{canonical_host, is_loopback};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::dial::{resolve, udp_to};
use crate::gate::Gate;
use crate::question::{self, Query};

pub const PORT: u16 = 53;
const TTL_SECONDS: u32 = 10;
/// So that an answer fits the 512 bytes that every client takes.
const MOST_ADDRESSES: usize = 12;
const SERVER_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub enum Transport {
    Udp,
    Tcp,
}

/// Answers the questions on one connection.
pub async fn serve(gate: &Gate, mut client: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    while let Ok(query) = read_framed(&mut client).await
        && let Some(reply) = answer(gate, &query, Transport::Tcp).await
    {
        write_framed(&mut client, &reply).await?;
    }
    client.shutdown().await
}

/// None for what is not one question.
pub async fn answer(gate: &Gate, query: &[u8], transport: Transport) -> Option<Vec<u8>> {
    let Query { id, name, question } = question::read(query)?;
    let mut reply = Packet::new_reply(id);
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    let name = canonical_host(&name).ok_or(RCODE::NameError);
    let found = match (name, question.qtype) {
        (Err(code), _) => Err(code),
        (Ok(name), QTYPE::TYPE(TYPE::A)) => addresses(gate, &name).await,
        // These would give addresses that stand for no name. The gateway itself connects by IPv6.
        (_, QTYPE::TYPE(TYPE::AAAA | TYPE::HTTPS | TYPE::SVCB)) => Ok(Vec::new()),
        (Ok(name), QTYPE::TYPE(_)) if may_look_up(gate, &name) => {
            match pass_on(id, &name, &question, transport).await {
                Some(answer) => return Some(answer),
                None => Err(RCODE::ServerFailure),
            }
        }
        _ => Ok(Vec::new()),
    };
    *reply.rcode_mut() = found.clone().err().unwrap_or(RCODE::NoError);
    reply.answers.extend(found.into_iter().flatten().map(|address| {
        let name = question.qname.clone();
        ResourceRecord::new(name, CLASS::IN, TTL_SECONDS, RData::A(address.into()))
    }));
    reply.build_bytes_vec_compressed().ok()
}

fn may_look_up(gate: &Gate, name: &str) -> bool {
    let rules = gate.rules();
    rules.halted.is_none() && rules.egress.allowed_hosts.iter().any(|it| it.has_host(name))
}

/// A name that is not allowed gets a stand-in too, so that its connection is counted and explained.
async fn addresses(gate: &Gate, name: &str) -> Result<Vec<Ipv4Addr>, RCODE> {
    if is_loopback(name) {
        return Ok(vec![Ipv4Addr::LOCALHOST]);
    }
    let egress = &gate.rules().egress;
    let is_protected = egress.protected.values().flatten().any(|it| it.has_host(name));
    let mut real = Vec::new();
    if may_look_up(gate, name) && !is_protected && !gate.route.has_proxy_for(name) {
        let found = resolve(name, 0).await.map_err(|error| {
            // The C library's error has no kind.
            let is_passing =
                ["Temporary", "Try again"].iter().any(|it| error.to_string().contains(it));
            if is_passing { RCODE::ServerFailure } else { RCODE::NameError }
        })?;
        let four = found.into_iter().filter_map(|address| match address.ip() {
            IpAddr::V4(address) => Some(address),
            IpAddr::V6(_) => None,
        });
        real.extend(four.take(MOST_ADDRESSES));
    }
    // Such a name means the machine that it is used on, unless it is listed to mean this one.
    if real.extract_if(.., |it| it.is_loopback() || it.is_unspecified()).count() > 0
        && !egress.names(name)
    {
        return Ok(vec![Ipv4Addr::LOCALHOST]);
    }
    Ok(lock(&gate.names).assign(name, real))
}

/// Asks this machine's name servers. The question is written anew, so that it carries nothing else.
async fn pass_on(id: u16, name: &str, asked: &Question<'_>, by: Transport) -> Option<Vec<u8>> {
    let mut query = Packet::new_query(id);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    let name = Name::new_unchecked(name);
    query.questions.push(Question::new(name, asked.qtype, CLASS::IN.into(), false));
    let query = query.build_bytes_vec().ok()?;
    for server in name_servers(&std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default()) {
        if let Ok(Ok(answer)) = timeout(SERVER_LIMIT, ask((server, PORT).into(), &query, by)).await
        {
            return Some(answer);
        }
    }
    None
}

fn name_servers(config: &str) -> Vec<IpAddr> {
    let named = config.lines().filter_map(|line| line.strip_prefix("nameserver"));
    let found: Vec<_> = named.filter_map(|it| it.split_whitespace().next()?.parse().ok()).collect();
    if found.is_empty() {
        vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
    } else {
        found
    }
}

async fn ask(server: SocketAddr, query: &[u8], by: Transport) -> io::Result<Vec<u8>> {
    if let Transport::Tcp = by {
        let mut server = TcpStream::connect(server).await?;
        write_framed(&mut server, query).await?;
        return read_framed(&mut server).await;
    }
    let socket = udp_to(server).await?;
    socket.send(query).await?;
    let mut answer = Vec::with_capacity(4096);
    socket.recv_buf(&mut answer).await.map(|_| answer)
}

async fn read_framed(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut message = vec![0; from.read_u16().await?.into()];
    from.read_exact(&mut message).await.map(|_| message)
}

async fn write_framed(to: &mut (impl AsyncWrite + Unpin), message: &[u8]) -> io::Result<()> {
    to.write_all(&[&(message.len() as u16).to_be_bytes(), message].concat()).await
}
