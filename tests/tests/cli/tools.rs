//! `--tools` and `--image`: real projects with this machine's toolchains, and what stays hidden.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use end_to_end::{
    Cli, DEBIAN_IMAGE, Finished, binary, docker_host, has_bubblewrap, has_node, has_program,
};

const RUST: [(&str, &str); 2] = [
    ("Cargo.toml", "[package]\nname = 'double'\nversion = '0.1.0'\nedition = '2021'\n"),
    (
        "src/main.rs",
        r#"fn double(n: u32) -> u32 { n * 2 }
        fn main() { println!("installed {}", double(21)) }
        #[test] fn doubles() { assert_eq!(double(2), 4) }"#,
    ),
];

const NODE: [(&str, &str); 5] = [
    (
        "package.json",
        r#"{ "scripts": { "test": "node --test --test-reporter tap" }, "dependencies": { "double": "file:double" } }"#,
    ),
    ("double/package.json", r#"{ "name": "double", "version": "1.0.0", "bin": "cli.js" }"#),
    ("double/index.js", "module.exports = (n) => n * 2;"),
    ("double/cli.js", "#!/usr/bin/env node\nconsole.log(`installed ${require('.')(21)}`);"),
    (
        "double.test.js",
        "require('node:test')('doubles', () => require('node:assert').equal(require('double')(2), 4));",
    ),
];

const NPM: &str =
    "export npm_config_offline=true; npm install; npm test; npm install -g ./double; double";

const PYTHON: [(&str, &str); 6] = [
    ("wheel/double.py", "def double(n): return n * 2\ndef main(): print('installed', double(21))"),
    ("wheel/double-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: double\nVersion: 1\n"),
    ("wheel/double-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
    ("wheel/double-1.dist-info/RECORD", ""),
    ("wheel/double-1.dist-info/entry_points.txt", "[console_scripts]\ndouble = double:main\n"),
    (
        "test_double.py",
        "import unittest, double\nclass Test(unittest.TestCase):\n def test(self): self.assertEqual(double.double(2), 4)",
    ),
];

fn write(cli: &Cli, folder: &str, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = cli.path(folder).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
}

/// Root becomes `nobody`, in a mount namespace where its home has only its toolchains and is theirs.
/// They are in the group of the engine's socket, as Docker's users are.
const AS_ORDINARY_USER: &str = r#"
    chmod 755 .; chmod 777 tmp; touch program; mount --bind "$0" program
    mount --rbind "$HOME" home; mount -t tmpfs -o uid=65534 tmpfs "$HOME"
    for name in .cargo .rustup .nvm .pyenv miniconda3 miniforge3; do
        [ ! -d home/$name ] || { mkdir "$HOME/$name"; mount --bind home/$name "$HOME/$name"; }
    done
    group=$(stat -c %g "${DOCKER_HOST#unix://}" 2> /dev/null || echo 65534)
    cd project; exec setpriv --reuid 65534 --regid 65534 --groups $group ../program "$@""#;

/// The output of `script`, which an ordinary user runs on `project` and which ends by running the
/// program that it has installed.
fn output(
    project: &[(&str, &str)],
    options: &[&str],
    engine: Option<String>,
    script: &str,
) -> String {
    let cli = Cli::default();
    let is_root = rustix::process::geteuid().is_root();
    write(&cli, "project", project);
    let mut command = Command::new(if is_root { "unshare" } else { "env" });
    match is_root {
        true => command.args(["--mount", "sh", "-ec", AS_ORDINARY_USER]).current_dir(cli.path("")),
        false => command.current_dir(cli.path("project")),
    };
    command.arg(binary()).args(["run", "--sync", ".", "--network", "none"]).args(options);
    let kept = ["PATH", "HOME", "RUSTUP_HOME"].map(|name| Some((name, std::env::var_os(name)?)));
    command.args(["--", "sh", "-ec", script]).env_clear().envs(kept.into_iter().flatten());
    command.env("TMPDIR", cli.path("tmp")).env("XDG_STATE_HOME", cli.path("tmp"));
    command.envs(engine.map(|engine| ("DOCKER_HOST", engine)));
    let finished = Finished::from(command.stdin(Stdio::null()).output().unwrap());
    assert!(
        finished.code == Some(0) && finished.stdout.ends_with("installed 42\n"),
        "{finished:#?}"
    );
    finished.stdout + &finished.stderr
}

fn with_tools(project: &[(&str, &str)], script: &str) -> String {
    output(project, &["--tools"], None, script)
}

#[test]
fn a_rust_project_passes_its_tests_and_installs() {
    if has_bubblewrap() {
        let said = with_tools(&RUST, "cargo test; cargo install --debug --path .; double");
        assert!(said.contains("1 passed"), "{said}");
    }
}

#[test]
fn a_node_project_passes_its_tests_and_installs() {
    if has_bubblewrap() && has_node() {
        let script = format!("node -v; {NPM}");
        let version = Command::new("node").arg("-v").output().unwrap().stdout;
        let said = with_tools(&NODE, &script);
        assert!(said.as_bytes().starts_with(&version) && said.contains("# pass 1"), "{said}");
    }
}

#[test]
fn a_python_project_passes_its_tests_and_installs() {
    if has_bubblewrap() && has_program("python3") {
        // The flag is for a machine whose only Python is the system's.
        let script = "python3 -V; (cd wheel; python3 -m zipfile -c ../double-1-py3-none-any.whl *)
            PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-index *.whl
            python3 -m unittest; double";
        let version = Command::new("python3").arg("-V").output().unwrap().stdout;
        let said = with_tools(&PYTHON, script);
        assert!(said.as_bytes().starts_with(&version) && said.contains("Ran 1 test"), "{said}");
    }
}

#[test]
fn credentials_and_the_rest_of_the_home_stay_hidden_and_the_toolchains_unchanged() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let programs = [
        ".cargo/bin/rustup",
        ".nvm/versions/node/v24/bin/node",
        ".pyenv/versions/3.12/bin/python",
        "conda/condabin/conda",
        "conda/envs/work/bin/from-env",
    ];
    let secrets = [
        ".cargo/credentials.toml",
        ".cargo/config.toml",
        ".npmrc",
        ".nvm/versions/node/v24/etc/npmrc",
        ".pyenv/versions/3.12/pip.conf",
        ".pyenv/.git/config",
        "conda/.condarc",
        "conda/condarc.d/company.yml",
        "conda/conda-meta/history",
        "conda/pkgs/urls.txt",
        "conda/envs/other/etc/conda/activate.d/keys.sh",
        "conda/envs/work/conda-meta/state",
        "conda/envs/work/etc/npmrc",
        "bin/deploy",
    ];
    write(&cli, "home", &programs.map(|name| (name, "#!/bin/sh\necho ran")));
    write(&cli, "home", &secrets.map(|name| (name, "SECRET")));
    let others = [
        (".rustup/toolchains/stable/lib/std", "shown"),
        (".nvm/versions/node/v24/lib/node_modules/npm", "shown"),
        ("conda/envs/work/etc/fonts", "shown"),
        (".pyenv/shims/python", "#!/bin/sh\nexit 1"),
        (".pyenv/bin/pyenv", "#!/bin/sh\necho $PYENV_ROOT/versions/3.12"),
    ];
    write(&cli, "home", &others);
    symlink(".condarc", cli.path("home/conda/settings")).unwrap();
    symlink("..", cli.path("home/conda/up")).unwrap();

    let home = cli.path("home").display().to_string();
    let folders =
        ".cargo/bin .nvm/versions/node/v24/bin .pyenv/shims conda/envs/work/bin conda/condabin bin";
    let path: String = folders.split(' ').map(|folder| format!("{home}/{folder}:")).collect();
    let script = r#"for program in rustup node python conda from-env; do $program; done
        grep -R SECRET "$0"; grep -rh shown "$0" ; echo "$RUSTUP_HOME"
        for file in $(find "$0" -type f); do echo changed 2> /dev/null >> $file && echo $file; done"#;
    let mut run = cli.command(&["run", "--tools", "--", "sh", "-c", script, &home]);
    let seen = Finished::from(run.env("PATH", path + "/usr/bin:/bin").output().unwrap());
    let expected = format!("{}{}{home}/.rustup\n", "ran\n".repeat(5), "shown\n".repeat(3));
    assert_eq!(seen.stdout, expected, "{seen:#?}");
}

#[test]
fn a_node_project_passes_its_tests_and_installs_in_an_image() {
    if let Some(engine) = docker_host() {
        let script = format!("[ $(id -u) = 0 ]; export npm_config_prefix=/usr/local; {NPM}");
        let said = output(&NODE, &["--image", DEBIAN_IMAGE], Some(engine), &script);
        assert!(said.contains("# pass 1"), "{said}");
    }
}
