//! The programs that work over ssh.

use end_to_end::{Bridge, Kind, has_program};

use crate::rig::{Sandbox, finish, noise};

/// It stops at the first step that fails, and stderr says which.
const SCRIPT: &str = r#"set -ex
scp -F ssh_config -rp tree dev.sandbox:by-scp
scp -F ssh_config -rp dev.sandbox:by-scp scp-back
diff -r tree scp-back
test -x scp-back/run.sh
test "$(stat -c %Y scp-back/run.sh)" = "$(stat -c %Y tree/run.sh)"

sftp -F ssh_config -b - dev.sandbox <<END
mkdir by-sftp
put tree/blob by-sftp/first
rename by-sftp/first by-sftp/second
ln -s second by-sftp/link
get by-sftp/link sftp-back
rm by-sftp/link
END
cmp tree/blob sftp-back

ln -s blob tree/link
rsync -a -e 'ssh -F ssh_config' tree/ dev.sandbox:by-rsync
rsync -a -e 'ssh -F ssh_config' dev.sandbox:by-rsync/ rsync-back
diff -r --no-dereference tree rsync-back

export GIT_SSH_COMMAND="ssh -F $PWD/ssh_config"
ssh -F ssh_config dev.sandbox git init -q --bare --initial-branch main shared.git
git init -q tree
git -C tree add .
git -C tree -c user.name=test -c user.email=test@example.invalid commit -qm 'Add all'
git -C tree push -q dev.sandbox:shared.git HEAD:refs/heads/main
git clone -q dev.sandbox:shared.git git-back
diff -r --no-dereference --exclude .git tree git-back
"#;

#[test]
fn scp_sftp_rsync_and_git_carry_a_tree_there_and_back() {
    let has_all = ["ssh", "rsync"].into_iter().all(has_program);
    let Some(bridge) = Bridge::start(Kind::Isolated, &[]).filter(|_| has_all) else { return };
    let cli = bridge.cli();
    let sandbox = Sandbox::start(&cli, "dev");
    let make = "mkdir -p tree/deep/er; echo é > 'tree/deep/er/a b é'; : > tree/empty
        echo true > tree/run.sh; chmod 755 tree/run.sh; touch -d 2001-02-03 tree/run.sh";
    assert_eq!(finish(&mut sandbox.tool("sh", &["-ec", make])).code, Some(0));
    std::fs::write(cli.path("tree/blob"), noise(5 << 20)).unwrap();

    let done = finish(&mut sandbox.tool("sh", &["-c", SCRIPT]));
    assert_eq!(done.code, Some(0), "{}", done.stderr);
    assert_eq!(
        sandbox.sh("ls . by-sftp"),
        ".:\nby-rsync\nby-scp\nby-sftp\nshared.git\n\nby-sftp:\nsecond\n"
    );
}
