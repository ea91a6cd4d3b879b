//! Sandboxes under bubblewrap on a made-up machine: a network and an `/etc` in namespaces of the
//! test's own, from which nothing leads out.

use std::process::Command;

use end_to_end::{Cli, Finished, binary, has_bubblewrap, has_program, is_root};

/// Runs a script as root of such a machine, and returns its stdout. `hh` is `host-harness` as root,
/// and `user hh` as an ordinary user. Every process ends with the script.
pub fn on_a_machine(script: &str) -> Option<String> {
    if !(has_bubblewrap() && is_root() && has_program("ip")) {
        return None;
    }
    let cli = Cli::default();
    let setup = r#"
        mount -t tmpfs tmpfs /run; mkdir /run/bin /run/home; chmod 1777 /run/home
        touch /run/bin/hh; mount --bind "$0" /run/bin/hh
        cp -a /etc /run/etc; mount --move /run/etc /etc 2> /dev/null || mount --bind /run/etc /etc
        mount -t tmpfs tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200
        ip link set lo up; cd /run; export PATH=/run/bin:$PATH HOME=/run/home TMPDIR=/run/home
        user() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
    "#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--pid", "--kill-child", "--mount-proc", "bash", "-ec"]);
    unshare.arg(format!("{setup}\n{script}")).arg(binary()).current_dir(cli.path(""));
    let ran = unshare.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").output().unwrap();
    let ran = Finished::from(ran);
    assert_eq!(ran.code, Some(0), "{ran:#?}");
    Some(ran.stdout)
}

#[test]
fn a_private_network_has_the_outside_and_its_own_ports_and_not_the_machines_loopback() {
    if !has_program("pasta") {
        return;
    }
    // 10.8.0.1 stands for the internet, and 127.0.0.53 for a resolver on the machine's loopback.
    let script = r#"
        ip link add out type veth peer name peer; ip link set out up; ip link set peer up
        ip address add 10.9.0.2/24 dev out; ip route add default via 10.9.0.1
        ip address add 10.8.0.1/32 dev lo
        rm -f /etc/resolv.conf; echo 'nameserver 127.0.0.53' > /etc/resolv.conf
        listen='$s = IO::Socket::INET->new(LocalAddr => shift, Listen => 99) or die; fork and exit; close STDOUT; close STDERR; sleep'
        for address in 10.8.0.1:7001 127.0.0.1:7002; do perl -MIO::Socket -e "$listen" $address; done
        perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.53:53", Proto => "udp") or die;
            fork and exit; close STDOUT; close STDERR; $s->send("named") while $s->recv($_, 99)'
        try='for to in 10.8.0.1/7001 127.0.0.1/7002 10.9.0.1/7002 127.0.0.1/7003 10.9.0.2/7003; do
            timeout 2 bash -c "echo > /dev/tcp/$to" 2> /dev/null && printf "$to "; done
            (exec 3<> /dev/udp/$(cut -d" " -f2 /etc/resolv.conf)/53; echo >&3; head -c 5 <&3) 2> /dev/null; echo'
        other=$(hh lease acquire --network private)
        hh run --lease $other -- perl -MIO::Socket -e "$listen" 0.0.0.0:7003
        hh run --lease $other -- bash -c "$try"
        user hh run --network private -- bash -c "$try"
        hh run --network private -- perl -MIO::Socket -e "$listen" 0.0.0.0:7003
        hh run --network none -- bash -c "$try"
        hh lease destroy $other > /dev/null
        cat /proc/[0-9]*/comm | grep -c '^pas[st]' || true
        ip route del default
        hh run --network private -- true 2>&1 | grep -c 'default route'
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    let expected =
        "10.8.0.1/7001 127.0.0.1/7003 10.9.0.2/7003 named\n10.8.0.1/7001 named\n\n0\n1\n";
    assert_eq!(seen, expected);
}

#[test]
fn an_ordinary_users_ssh_reads_the_files_that_the_systems_config_includes() {
    if !has_program("ssh") {
        return;
    }
    let script = r#"
        mkdir -p /etc/ssh/ssh_config.d /run/policies
        echo 'Include /etc/ssh/ssh_config.d/*.conf' > /etc/ssh/ssh_config
        printf 'Port 2201\n\tinclude "policy"\n' > /etc/ssh/ssh_config.d/site.conf
        echo 'User deploy' > /run/policies/ssh; ln -s /run/policies/ssh /etc/ssh/policy
        user hh run -- ssh -G x.invalid | grep -E '^(port|user) '
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "user deploy\nport 2201\n");
}

#[test]
fn system_files_behind_several_links_are_present_and_other_links_lead_nowhere() {
    let script = r#"
        mkdir -p /etc/store /run/real /run/secrets; ln -s store /etc/static; ln -s real /run/alias
        for name in resolv.conf hosts passwd; do
            echo "; $name" > /run/real/$name
            ln -s ../../run/alias/$name /etc/store/$name; ln -sf static/$name /etc/$name
        done
        echo secret > /run/secrets/key; ln -s /run/secrets/key /etc/key
        user hh run -- sh -c 'cat /etc/resolv.conf /etc/hosts; whoami; ! cat /etc/key'
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "; resolv.conf\n; hosts\nsandbox\n");
}
