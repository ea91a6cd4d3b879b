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
        user hh run --network shared -- sh -c 'cat /etc/resolv.conf /etc/hosts; whoami; ! cat /etc/key'
        user hh run -- sh -c 'head -n 1 /etc/hosts; ! cat /etc/key'
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "; resolv.conf\n; hosts\nsandbox\n127.0.0.1 localhost\n");
}

#[test]
fn a_new_sandbox_has_each_change_to_etc_since_the_last() {
    let script = r#"
        mkdir /etc/app; echo 1 > /etc/app/a; echo 2 > /etc/app/b; chmod 600 /etc/app/b
        for change in : 'echo 3 >> /etc/app/a' 'chmod 644 /etc/app/b' 'ln -s a /etc/app/c'; do
            rm -f ~/.local/state/host-harness/system-stamps.*
            until [ -e ~/.local/state/host-harness/system-stamps.* ]; do sleep 0.5; hh run -- true; done
            eval "$change"; hh run -- sh -c 'echo $(cat /etc/app/*)'
        done
    "#;
    let Some(seen) = on_a_machine(script) else { return };
    assert_eq!(seen, "1\n1 3\n1 3 2\n1 3 2 1 3\n");
}
