//! What each kind of network reaches, on a made-up machine that has one neighbour.

use crate::machine::on_a_machine;

/// The machine is 10.9.0.2, and its neighbour 10.9.0.1, which is also `db.test` and `other.test`.
/// Each server greets with its name. `$try` prints the greetings of those that it is given.
const NETWORK: &str = r#"
    ip netns add neighbour; there() { nsenter --net=/run/netns/neighbour "$@"; }
    ip link add out type veth peer name in netns neighbour
    ip address add 10.9.0.2/24 dev out; ip link set out up
    there ip address add 10.9.0.1/24 dev in; there ip link set in up
    rm -f /etc/hosts /etc/resolv.conf; echo 'nameserver 127.0.0.53' > /etc/resolv.conf
    echo '127.0.0.1 localhost' > /etc/hosts; echo 'hosts: files dns' > /etc/nsswitch.conf
    perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.53:53", Proto => "udp") or die;
        open LOG, ">", "/run/asked"; fork and exit; close STDOUT; close STDERR;
        while ($s->recv($_, 512)) {
            ($id, $name, $type) = /^(..).{10}([^\0]*\0)(..)/s; $is_four = $type eq "\0\1";
            syswrite LOG, join(".", $name =~ /[a-z]+/g) . "\n";
            $address = $is_four ? pack("n3NnC4", 0xc00c, 1, 1, 9, 4, 10, 9, 0, 1) : "";
            $s->send($id . pack("n5", 0x8180, 1, 0 + $is_four, 0, 0) . "$name$type\0\1$address");
        }'
    greet='$s = IO::Socket::INET->new(LocalAddr => shift, Listen => 99) or die; fork and exit;
        close STDOUT; close STDERR; $SIG{PIPE} = "IGNORE"; while ($c = $s->accept) { print $c "@ARGV "; close $c }'
    there perl -MIO::Socket -e "$greet" 10.9.0.1:7001 neighbour
    there perl -MIO::Socket -e "$greet" 10.9.0.1:7004 unlisted
    perl -MIO::Socket -e "$greet" 0.0.0.0:7002 machine
    try='for to; do timeout 20 bash -c "cat < /dev/tcp/$to" 2> /dev/null; done; echo'
"#;

#[test]
fn a_sandbox_has_the_local_network_and_its_own_ports_and_the_machines_only_if_it_shares_them() {
    let script = r#"
        all='10.9.0.1/7001 127.0.0.1/7002 10.9.0.2/7002 127.0.0.1/7003 10.9.0.2/7003 db.test/7001'
        other=$(hh lease acquire)
        hh run --lease $other -- perl -MIO::Socket -e "$greet" 0.0.0.0:7003 own
        hh run --lease $other -- bash -c "$try" - $all
        user env HOME=/run/home/user hh run -- bash -c "$try" - $all
        hh run -- perl -MIO::Socket -e "$greet" 0.0.0.0:7003 second
        hh run --network shared -- bash -c "$try" - $all
        hh run --network none -- bash -c "$try" - $all
        hh lease destroy $other > /dev/null
    "#;
    let Some(seen) = on_a_machine(&format!("{NETWORK}{script}")) else { return };
    let expected = [
        "neighbour own neighbour ",
        "neighbour neighbour ",
        "neighbour machine machine neighbour ",
        "",
    ];
    assert_eq!(Vec::from_iter(seen.lines()), expected);
}

#[test]
fn plain_tcp_reaches_an_allowed_host_and_port_and_no_other_name_is_looked_up() {
    let script = r#"
        user hh run --allow-host db.test:7001 -- bash -c "env | grep -ci _proxy=; $try" - \
            db.test/7001 db.test/7004 other.test/7001 10.9.0.1/7004 10.9.0.2/7002
        sort -u /run/asked
    "#;
    let Some(seen) = on_a_machine(&format!("{NETWORK}{script}")) else { return };
    assert_eq!(seen, "0\nneighbour \ndb.test\n");
}

#[test]
fn no_link_local_address_and_none_of_the_machines_is_reached_by_any_protocol_or_name() {
    let script = r#"
        there ip address add 169.254.7.7/16 dev in; ip address add 169.254.7.8/16 dev out
        for pair in 'fe80::7 fe80::8' 'fd09::1 fd09::2'; do
            there ip address add ${pair% *}/64 dev in nodad; ip address add ${pair#* }/64 dev out nodad
        done
        printf '%s\n' '169.254.7.7 near.test' 'fe80::7 near6.test' '::ffff:169.254.7.7 mapped.test' \
            '10.9.0.2 machine.test' 'fd09::2 machine6.test' '127.0.0.1 loop.test' 'fd09::1 db6.test' >> /etc/hosts
        serve='
import os, select, socket
tcp = socket.create_server(("::", 7005), family=socket.AF_INET6, dualstack_ipv6=True)
udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); udp.bind(("::", 7005))
log = open("/run/reached", "ab", 0)
if os.fork(): os._exit(0)
os.close(1); os.close(2)
while True:
    if udp in select.select([tcp, udp], [], [])[0]:
        said, sender = udp.recvfrom(99); log.write(said); udp.sendto(b"heard", sender)
    else:
        with tcp.accept()[0] as stream: log.write(stream.recv(99))'
        there /usr/bin/python3 -c "$serve"; /usr/bin/python3 -c "$serve"
        # The last host is open to all, and its answer shows that the datagrams before it have gone.
        visit='
import contextlib, socket, sys
for host in sys.argv[1:]:
    with contextlib.suppress(OSError):
        family, _, _, _, address = socket.getaddrinfo(host, 7005)[0]
        udp = socket.socket(family, socket.SOCK_DGRAM); udp.sendto(f"udp:{host}\n".encode(), address)
        tcp = socket.create_connection((host, 7005), 60); tcp.sendall(f"tcp:{host}\n".encode()); tcp.recv(1)
udp.settimeout(60); udp.recv(9)'
        closed='169.254.7.7 near.test mapped.test 10.9.0.2 machine.test fd09::2 machine6.test loop.test'
        reached() { user hh run $1 -- /usr/bin/python3 -c "$visit" $2; sort reached | xargs; : > reached; }
        reached '--network shared' "fe80::7%out $closed 10.9.0.1"
        reached '' "fe80::7%eth0 near6.test $closed fd09::1 db6.test 10.9.0.1"
    "#;
    let Some(seen) = on_a_machine(&format!("{NETWORK}{script}")) else { return };
    let by_both = |hosts: &str| {
        ["tcp", "udp"]
            .map(|by| Vec::from_iter(hosts.split(' ').map(|it| format!("{by}:{it}"))))
            .concat()
            .join(" ")
    };
    let all = "10.9.0.1 10.9.0.2 169.254.7.7 fd09::2 fe80::7%out loop.test machine.test machine6.test mapped.test near.test";
    assert_eq!(Vec::from_iter(seen.lines()), [all, "10.9.0.1 db6.test fd09::1"].map(by_both));
}

#[test]
fn an_empty_datagram_and_a_question_of_any_type_are_answered() {
    let script = r#"
        there perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => "10.9.0.1:7005", Proto => "udp") or die;
            fork and exit; close STDOUT; close STDERR; $s->send(length) while defined $s->recv($_, 9)'
        user hh run -- /usr/bin/python3 -c '
import socket
udp = socket.socket(type=socket.SOCK_DGRAM); udp.settimeout(60)
udp.sendto(b"", ("10.9.0.1", 7005)); print(udp.recv(9).decode())
server = open("/etc/resolv.conf").read().split()[1]
for name, kind in (b"\3txt", 16), (b"\5sshfp", 44):
    question = name + b"\4test\0" + bytes([0, kind, 0, 1])
    udp.sendto(b"id\1\0\0\1" + bytes(6) + question, (server, 53)); print(udp.recv(512)[12:] == question)'
        cat /run/asked
    "#;
    let Some(seen) = on_a_machine(&format!("{NETWORK}{script}")) else { return };
    assert_eq!(seen, "0\nTrue\nTrue\ntxt.test\nsshfp.test\n");
}

#[test]
fn a_connection_past_the_limit_is_refused_until_another_has_closed() {
    let script = r#"
        ulimit -n 8192
        there perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => "10.9.0.1:7005", Listen => 999) or die;
            fork and exit; close STDOUT; close STDERR; push @held, $c while $c = $s->accept'
        user hh run -- /usr/bin/python3 -c '
import resource, socket, struct, time
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
def connect():
    try: return socket.create_connection(("10.9.0.1", 7005), 60)
    except ConnectionRefusedError: return None
held = []
while len(held) < 3000 and (stream := connect()): held.append(stream)
print(len(held))
held[0].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)); held[0].close()
print(any(connect() or time.sleep(.02) for _ in range(3000)))'
    "#;
    let Some(seen) = on_a_machine(&format!("{NETWORK}{script}")) else { return };
    assert_eq!(seen, "2048\nTrue\n");
}
