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
