//! The options that shape a sandbox, as far as the command line and the plugin decide about them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use end_to_end::{Bridge, Cli, Kind, has_bubblewrap};
use serde_json::json;

#[track_caller]
fn refuses(cli: &Cli, options: &[&str], cause: &str) {
    let finished = cli.run(&[&["run"], options, &["--", "echo", "ran"]].concat());
    assert_eq!((finished.code, &*finished.stdout), (Some(125), ""), "{options:?}: {finished:?}");
    assert!(finished.stderr.contains(cause), "{options:?}: {finished:?}");
}

#[test]
fn what_a_bridge_does_not_list_is_refused_before_anything_starts() {
    for kind in [Kind::Workerd, Kind::V1, Kind::Stock] {
        let Some(bridge) = Bridge::start(kind, &[]) else { return };
        let cli = bridge.cli();
        refuses(&cli, &["--mount", "/usr"], "can't give a sandbox folders of its machine");
        refuses(&cli, &["--image", "alpine"], "can't give a sandbox an image");
        refuses(&cli, &["--memory", "1G"], "can't give a sandbox a limit on memory");
        refuses(&cli, &["--network", "shared"], "can't give a sandbox a shared network");
        if kind != Kind::Workerd {
            refuses(&cli, &["--network", "none"], "can't give a sandbox a closed network");
            refuses(&cli, &["--name", "dev"], "naming a lease is not possible");
        }
        assert_eq!(bridge.play("/counts")["starts"], 0, "{kind:?}");
    }
}

#[test]
fn a_mistyped_option_is_refused_with_its_form() {
    let cli = Cli::default();
    refuses(&cli, &["--mount", "home:relative"], "INSIDE is an absolute path");
    refuses(&cli, &["--mount", "home:/a:wr"], "HOST[:INSIDE][:rw]");
    refuses(&cli, &["--mount", "missing"], "missing can't be shown");
    refuses(&cli, &["--memory", "512"], "such as 512M");
    refuses(&cli, &["--network", "host"], "shared, private, none");
    refuses(&cli, &["--env-file", "missing"], "missing can't be read");
    refuses(&cli, &["--tools", "--image", "alpine"], "cannot be used with");
    refuses(&cli, &["--lease", "a", "--name", "b"], "cannot be used with");
}

#[test]
fn a_network_that_the_config_closes_is_never_opened() {
    if !has_bubblewrap() {
        return;
    }
    let mut cli = Cli::default();
    cli.ok(&["lease", "acquire", "--name", "open"]);
    cli.ok(&["lease", "acquire", "--name", "closed", "--network", "none"]);
    fs::write(cli.path("closed.json"), json!({ "enableInternet": false }).to_string()).unwrap();
    cli.options = vec!["--config".into(), "closed.json".into()];
    refuses(&cli, &["--lease", "open"], "lease open does not have a closed network");
    refuses(&cli, &["--network", "shared"], "the config closes it");
    refuses(&cli, &["--lease", "open", "--network", "shared"], "the config closes it");
    cli.ok(&["run", "--lease", "closed", "--", "true"]);
    cli.ok(&["lease", "destroy", "open", "closed"]);
}

#[test]
fn with_a_lease_an_option_is_accepted_only_if_the_lease_has_it() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    fs::create_dir(cli.path("data")).unwrap();
    fs::write(cli.path("data/note"), "shown").unwrap();
    let has = ["--mount", "./data/:/mnt/data", "--network", "none"];
    cli.ok(&[&["lease", "acquire", "--name", "box"], &has[..]].concat());
    let read = [&["run", "--lease", "box"], &has[..], &["--", "cat", "/mnt/data/note"]].concat();
    assert_eq!(cli.ok(&read), "shown");
    for (option, value, lacks) in [
        ("--mount", "data:/mnt/data:rw", "mounted writable at /mnt/data"),
        ("--network", "private", "does not have a private network"),
        ("--image", "alpine", "does not have the image alpine"),
        ("--memory", "1G", "does not have a memory limit of 1024 MiB"),
        ("--cpus", "0.5", "does not have a limit of 0.5 CPUs"),
        ("--tools", "-n", "does not have"),
    ] {
        refuses(&cli, &["--lease", "box", option, value], lacks);
    }
    let host = cli.path("data").canonicalize().unwrap();
    let spec = &cli.json(&["lease", "show", "box"])["spec"];
    assert_eq!(spec["mounts"], json!([{ "host": host, "inside": "/mnt/data", "writable": false }]));
    assert!(cli.ok(&["lease", "show", "box"]).contains("network:   none\n"));
    cli.ok(&["lease", "destroy", "box"]);
}

#[test]
fn a_sync_never_deletes_this_machines_files_through_a_mount() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    ["project", "data/evermore"].iter().for_each(|it| fs::create_dir_all(cli.path(it)).unwrap());
    fs::write(cli.path("data/evermore/precious"), "").unwrap();
    cli.ok(&["lease", "acquire", "--name", "box", "--mount", "data:/workspace/evermore/data:rw"]);
    refuses(&cli, &["--sync", "project", "--lease", "box"], "a sync could delete files in");
    refuses(&cli, &["--sync", "project", "--mount", "data:/workspace:rw"], "could delete files");
    cli.ok(&["run", "--sync", "project", "--mount", "data:/data:rw", "--", "touch", "/data/new"]);
    cli.ok(&["lease", "destroy", "box"]);
    assert!(cli.path("data/evermore/precious").exists() && cli.path("data/new").exists());
}

#[test]
fn an_env_file_reaches_commands_and_no_record_listing_log_or_error() {
    const SECRET: &str = "pa$word-7f3a";
    let cli = Cli::default();
    let saved = format!("\u{feff}# keys\r\nexport KEY = {SECRET}\r\nOTHER='file'\r\n");
    fs::write(cli.path("a.env"), Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes)))
        .unwrap();
    fs::write(cli.path("b.env"), "OTHER=later $OTHER\n").unwrap();
    let mut said = cli.ok(&["--json", "lease", "acquire", "--name", "box", "--env-file", "a.env"]);
    let print = |options: &[&str]| {
        cli.ok(&[&["run"], options, &["--", "printenv", "KEY", "OTHER"]].concat())
    };
    assert_eq!(print(&["--lease", "box"]), format!("{SECRET}\nfile\n"));
    let all = ["--env-file", "a.env", "--env-file", "b.env", "--env", "KEY=typed"];
    assert_eq!(print(&all), "typed\nlater file\n");
    assert_eq!(print(&[&all[..], &["--lease", "box"]].concat()), "typed\nlater file\n");

    assert_eq!(cli.json(&["lease", "show", "box"])["spec"]["variables"], json!(["KEY", "OTHER"]));
    said += &(cli.ok(&["lease", "show", "box"]) + &cli.ok(&["--json", "lease", "list"]));
    fs::write(cli.path("b.env"), format!("A=1\n{SECRET}\n")).unwrap();
    let refused = cli.run(&["--json", "run", "--env-file", "b.env", "--", "true"]);
    assert!(refused.stderr.contains("line 2 of b.env is not NAME=VALUE"), "{refused:?}");
    assert!(!format!("{said} {refused:?}").contains(SECRET));
    let mut search = std::process::Command::new("grep");
    let found = search.args(["-rlF", "-D", "skip", SECRET]).arg(cli.path("home")).output().unwrap();
    assert_eq!((found.status.code(), &*String::from_utf8_lossy(&found.stdout)), (Some(1), ""));
    assert!(!end_to_end::is_alive(SECRET));
    cli.ok(&["lease", "destroy", "box"]);
}

#[test]
fn a_missing_program_that_this_machine_has_is_explained_and_the_fix_works() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    for program in ["home/.cargo/bin/cargo-made-up", "home/bin/mine"].map(|it| cli.path(it)) {
        fs::create_dir_all(program.parent().unwrap()).unwrap();
        fs::write(&program, "#!/bin/sh\necho found").unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let home = cli.path("home");
    let own = cli.path("home/bin").display().to_string();
    let run = |arguments: &[&str]| -> end_to_end::Finished {
        let path = format!("{}/.cargo/bin:{own}:/usr/bin:/bin", home.display());
        cli.command(&[&["run"], arguments].concat()).env("PATH", path).output().unwrap().into()
    };
    for (argv, fix) in [
        (&["cargo-made-up"][..], &["--tools"][..]),
        (&["sh", "-c", "cd . && cargo-made-up test"], &["--tools"]),
        (&["mine"], &["--tools", "--mount", &own]),
    ] {
        let missing = run(argv);
        assert_eq!(missing.code, Some(127));
        assert!(missing.stderr.contains("outside the sandbox's view"), "{missing:?}");
        assert!(missing.stderr.contains(&fix.join(" ")), "{missing:?}");
        assert_eq!(run(&[fix, argv].concat()).stdout, "found\n");
    }
    assert!(!run(&["nowhere"]).stderr.contains("view"));
}

#[test]
fn the_fix_for_a_missing_program_that_is_a_link_shows_what_it_leads_to_and_no_more() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let home = cli.path("home");
    let place = |path: &str| {
        let path = home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    };
    let loads_a_part = r#"#!/bin/sh
. "$(dirname "$(readlink -f "$0")")/../part""#;
    for (path, text) in [
        (".local/lib/node_modules/pnpm/bin/pnpm.cjs", loads_a_part),
        (".local/lib/node_modules/pnpm/part", "echo found"),
        ("venvs/black/bin/black", loads_a_part),
        ("venvs/black/part", "echo found"),
        ("venvs/black/pyvenv.cfg", ""),
        ("versions/2/tool", "#!/bin/sh\necho found"),
        ("dotfiles/scripts/dotted", "#!/bin/sh\necho found"),
        ("loose", "#!/bin/sh\necho found"),
        ("private", ""),
    ] {
        fs::write(place(path), text).unwrap();
        fs::set_permissions(place(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    for (link, target) in [
        (".local/bin/pnpm", "../lib/node_modules/pnpm/bin/pnpm.cjs".into()),
        (".local/bin/black", home.join("venvs/black/bin/black")),
        (".local/bin/loose", home.join("loose")),
        (".cargo/bin/chained", home.join("choices/tool")),
        ("choices/tool", "../versions/current/tool".into()),
        ("versions/current", "2".into()),
        ("bin", "dotfiles/bin".into()),
        ("dotfiles/bin/dotted", "../scripts/dotted".into()),
    ] {
        symlink::<std::path::PathBuf, _>(target, place(link)).unwrap();
    }
    let run = |options: &[&str], script: &str| -> end_to_end::Finished {
        let path = format!("{0}/.local/bin:{0}/.cargo/bin:{0}/bin:/usr/bin:/bin", home.display());
        let arguments = [&["run"], options, &["--", "sh", "-c", script]].concat();
        cli.command(&arguments).env("PATH", path).output().unwrap().into()
    };
    let programs = home.join(".local/bin").display().to_string();
    for (options, name) in [
        (&[][..], "pnpm"),
        (&["--tools", "--mount", &programs], "pnpm"),
        (&[], "black"),
        (&[], "loose"),
        (&[], "chained"),
        (&[], "dotted"),
    ] {
        let missing = run(options, name);
        let fix = missing.stderr.split('`').nth(1).unwrap_or_else(|| panic!("{missing:?}"));
        let script = format!("{name} && test ! -e {}/private", home.display());
        let fixed = run(&fix.split(' ').collect::<Vec<_>>(), &script);
        assert_eq!((fixed.code, &*fixed.stdout), (Some(0), "found\n"), "{fix}: {fixed:?}");
    }
}
