//! Real clients behind an allow-list, with no proxy setting, against real servers on a made-up machine.

use end_to_end::has_grpc;

use crate::internet::{WEB, with};

#[test]
fn ssh_logs_in_to_an_allowed_host() {
    let script = r#"
        mkdir -m 700 /run/guest /run/guest/.ssh; ssh-keygen -q -t ed25519 -N '' -f key
        cp key.pub /run/guest/.ssh/authorized_keys; chown -R 4242 /run/guest
        echo 'guest:x:4242:4242::/run/guest:/bin/sh' >> /etc/passwd
        dropbearkey -t ed25519 -f host.key > /dev/null 2>&1
        dropbear -F -r host.key -p 203.0.113.1:22 > /dev/null 2>&1 &
        listens 22
        user hh run --allow-host server.test:22 -- sh -c 'umask 077; cat > key
            ssh -n -i key -o StrictHostKeyChecking=no guest@server.test whoami' < key
    "#;
    let Some(seen) = with(&["ssh", "dropbear"], &[script]) else { return };
    assert_eq!(seen, "guest\n");
}

#[test]
fn psql_queries_an_allowed_host() {
    let script = r#"
        servers=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)
        user $servers/initdb --no-sync -U app -A trust /run/home/data > /dev/null
        echo 'host all all all trust' > /run/home/data/pg_hba.conf
        user $servers/postgres -D /run/home/data -h 203.0.113.1 -k /run/home > /dev/null 2>&1 &
        for _ in $(seq 600); do pg_isready -q -h server.test && break; sleep .1; done
        user hh run --allow-host server.test:5432 -- psql -h server.test -U app -Atc 'select 6 * 7' postgres
    "#;
    let Some(seen) = with(&["psql", "pg_createcluster"], &[script]) else { return };
    assert_eq!(seen, "42\n");
}

#[test]
fn maven_downloads_from_a_host_that_has_a_secret() {
    let script = r#"
        echo '<project><modelVersion>4.0.0</modelVersion><artifactId>child</artifactId>
            <parent><groupId>g</groupId><artifactId>parent</artifactId><version>1</version></parent>
            <repositories><repository><id>central</id><url>https://server.test/</url></repository></repositories>
        </project>' | user hh run --secret TOKEN=server.test --allow-host server.test -- \
            sh -c 'cat > pom.xml; mvn -B validate >&2 && ls ~/.m2/repository/g/parent/1 | grep pom$'
    "#;
    let Some(seen) = with(&["mvn"], &[WEB, script]) else { return };
    assert_eq!(seen, "parent-1.pom\n");
}

#[test]
fn chromium_in_its_own_sandbox_loads_a_page_from_a_host_that_has_a_secret() {
    let script = r#"
        user hh run --secret TOKEN=server.test --allow-host server.test -- \
            timeout 120 chromium --headless --disable-gpu --dump-dom https://server.test/
    "#;
    let Some(seen) = with(&["chromium"], &[WEB, script]) else { return };
    assert!(seen.contains("artifactId&gt;parent"), "{seen}");
}

#[test]
fn grpc_carries_a_secret_to_its_host() {
    if !has_grpc() {
        return;
    }
    let script = r#"
        /usr/bin/python3 -c '
import concurrent.futures, grpc
token = grpc.unary_unary_rpc_method_handler(
    lambda _, call: dict(call.invocation_metadata())["authorization"].encode())
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2),
    [grpc.method_handlers_generic_handler("Echo", {"Token": token})])
pair = [open(name, "rb").read() for name in ("server.key", "server.crt")]
server.add_secure_port("203.0.113.1:443", grpc.ssl_server_credentials([pair]))
server.start(); server.wait_for_termination()' > /dev/null &
        listens 443
        user hh run --secret TOKEN=server.test --allow-host server.test -- /usr/bin/python3 -c '
import grpc, os
channel = grpc.secure_channel("server.test:443", grpc.ssl_channel_credentials())
sent = "Bearer " + os.environ["TOKEN"]
heard = channel.unary_unary("/Echo/Token")(b"", 60, [("authorization", sent)]).decode()
print(heard, sent == heard)'
    "#;
    let Some(seen) = with(&[], &[script]) else { return };
    assert_eq!(seen, "Bearer the-real-value-of-the-token False\n");
}

#[test]
fn git_offers_a_secret_as_its_password() {
    let script = r#"
        git init -q source; git -C source -c user.name=me -c user.email=me@x.test commit -qm first --allow-empty
        git clone -q --bare source git/project; git -C git/project update-server-info
        user hh run --secret TOKEN=server.test -- \
            sh -c 'git clone -q https://server.test/git/project && git -C project log --format=%s'
    "#;
    let Some(seen) = with(&["git"], &[WEB, script]) else { return };
    assert_eq!(seen, "first\n");
}

#[test]
fn apt_downloads_from_a_host_that_has_a_secret() {
    let script = r#"
        user hh run --secret TOKEN=server.test -- \
            sh -c '/usr/lib/apt/apt-helper download-file https://server.test/who $PWD/page >&2 && cat page'
    "#;
    let Some(seen) = with(&["apt-get"], &[WEB, script]) else { return };
    assert_eq!(seen, "other");
}

#[test]
fn a_placeholder_begins_as_the_keys_that_clients_check_do() {
    let script = r#"
        for prefix in xapp- xoxb- sk-ant-oat01- AIza; do
            TOKEN=${prefix}1-private user hh run --secret TOKEN=server.test -- sh -c 'echo ${TOKEN%%evermore*}'
        done
    "#;
    let Some(seen) = with(&[], &[script]) else { return };
    assert_eq!(seen, "xapp-\nxoxb-\nsk-ant-oat01-\nAIza\n");
}
