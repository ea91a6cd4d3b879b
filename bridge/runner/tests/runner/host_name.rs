//! A host name that is too long to look up, on a made-up machine in namespaces of the test's own.

use crate::{Runner, works};

#[test]
fn the_first_process_shortens_and_lists_a_long_host_name_where_it_may_and_only_for_itself() {
    let long = "0123456789abcdef".repeat(4);
    let cases = [
        (&*long, "--as-pid-1 --cap-add ALL", "0123456789ab"),
        (&*long, "--as-pid-1 --cap-drop ALL", &*long),
        (&*long, "--cap-add ALL", &*long),
        ("usual", "--as-pid-1 --cap-add ALL", "usual"),
    ];
    for (name, options, expected) in cases {
        let hosts = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&hosts, "127.0.0.1 localhost").unwrap();
        let machine = format!(
            "env --default-signal bwrap --unshare-all --share-net --uid 0 --die-with-parent {options} \
             --hostname {name} --ro-bind / / --dev /dev --proc /proc --bind {} /etc/hosts",
            hosts.path().display()
        );
        let mut wrapper: Vec<_> = machine.split(' ').collect();
        if !works(&wrapper) {
            return;
        }
        // This process stands for the rest of that machine.
        wrapper.extend(["sh", "-c", "sleep 600 & echo $! > /dev/shm/other; exec \"$@\"", "sh"]);
        let runner = Runner::launch(&wrapper, &[]);
        assert_eq!(runner.sh("uname -n").trim(), expected);
        if expected != name {
            assert_eq!(runner.sh("getent hosts $(uname -n) | cut -d' ' -f1"), "127.0.1.1\n");
            runner.sh(&format!("test -e {}", hosts.path().display()));
            let other = "nsenter --target $(cat /dev/shm/other) --uts --mount";
            let seen = runner.sh(&format!("{other} sh -c 'uname -n; cat /etc/hosts'"));
            assert_eq!(seen, format!("{name}\n127.0.0.1 localhost"));
        }
        assert_eq!(std::fs::read_to_string(&hosts).unwrap(), "127.0.0.1 localhost");
    }
}
