//! Reading `allowedHosts` and `protectedVariables`.

use bridge_wire::egress::{Asked, Egress, HostPattern, parse_hosts, parse_protected, suggest};

fn spelled(hosts: &[HostPattern]) -> String {
    hosts.iter().map(HostPattern::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn hosts_are_understood_as_people_type_them() {
    for (typed, meant) in [
        ("Example.COM.", "example.com"),
        ("\u{feff}a.com, b.com;a.com\r\n*.c.com:8443", "a.com b.com *.c.com:8443"),
        ("HTTPS://me:pw@Example.com/@scope/name?a=b#c", "example.com"),
        ("http://localhost:3000/", "localhost:3000"),
        ("ssh://git@example.com:22/a.git", "example.com:22"),
        (r#"["a.com", "[0:0::1]:80"]"#, "a.com [::1]:80"),
        ("2001:DB8::1 192.0.2.1:5432 * *:22", "[2001:db8::1] 192.0.2.1:5432 * *:22"),
        ("PyPI", "pypi.org files.pythonhosted.org"),
        ("crates.io", "crates.io index.crates.io static.crates.io"),
        ("https://crates.io", "crates.io"),
        ("intranet:8080", "intranet:8080"),
        (" ", ""),
    ] {
        assert_eq!(spelled(&parse_hosts(typed).unwrap()), meant, "{typed}");
    }
    for group in bridge_wire::egress::group_names() {
        assert!(!parse_hosts(group).unwrap().is_empty());
    }
}

#[test]
fn a_bad_entry_is_named_with_its_fix() {
    for (typed, says) in [
        ("a.com,pipy", "\"pipy\" is neither a host"),
        ("a.com:99999", "\"a.com:99999\" needs a port from 1"),
        ("api.*.com", "\"api.*.com\" is not a pattern"),
        (".a.com", "as in *.example.com"),
        ("*.1.2.3.4", "is not a host"),
        ("10.0.0.0/8", "is a range of addresses"),
        ("bücher.de", "xn--"),
        ("ssh://a.com", "needs its port"),
        ("0x7f.1", "write an address as"),
        ("2130706433", "\"2130706433\" is not a host"),
        ("0177.0.0.1", "write an address as"),
    ] {
        let error = parse_hosts(typed).unwrap_err();
        assert!(error.contains(says), "{typed}: {error}");
    }
    assert!(serde_json::from_str::<HostPattern>(r#""a b""#).is_err());
}

#[test]
fn an_error_never_repeats_a_password_or_a_key() {
    for (typed, secret) in [
        ("https://me:hunter2@a..com", "hunter2"),
        ("https://me.too:hunter2/x@a.com", "hunter2"),
        ("https://me.too:hunter2,x@a.com", "hunter2"),
        ("me:hunter2", "hunter2"),
        ("a..com/?token=hunter2", "hunter2"),
        ("sk-ant-api03-Zq81LmXw0PbT7yKd92RvHc", "Zq81"),
        ("SG.Zq81LmXw0PbT7yKd92RvHc.Zq81LmXw0PbT7yKd92RvHc", "Zq81"),
        ("3f2a9c1e-77aa-4b21-9c3d-5e6f7a8b9c0d", "5e6f"),
        ("AKIAZQ81LMXW0PBT7YKD", "ZQ81"),
    ] {
        let errors = [
            parse_hosts(typed).unwrap_err(),
            parse_protected(typed).unwrap_err(),
            parse_protected(&format!("KEY={typed}")).unwrap_err(),
        ];
        assert!(errors[2].contains("KEY="), "{errors:?}");
        assert!(!errors.concat().to_lowercase().contains(&secret.to_lowercase()), "{errors:?}");
    }
}

#[test]
fn protected_variables_name_their_hosts() {
    let read = parse_protected("A=a.com, https://B.com/?x=1\nB = npm C=\"*.c.com\"").unwrap();
    let read: Vec<_> = read.iter().map(|(name, it)| format!("{name}={}", spelled(it))).collect();
    assert_eq!(read, ["A=a.com b.com", "B=registry.npmjs.org registry.yarnpkg.com", "C=*.c.com"]);
    for (typed, says) in [
        ("ANTHROPIC_API_KEY", "\"ANTHROPIC_API_KEY\" names no hosts"),
        ("A=", "A names no hosts"),
        ("A=*", "A=* would let anyone"),
        ("A=*:443", "would let anyone"),
        ("A=*.com", "would let anyone"),
        ("MY-KEY=a.com", "\"MY-KEY\" is not a variable's name"),
    ] {
        let error = parse_protected(typed).unwrap_err();
        assert!(error.contains(says), "{typed}: {error}");
    }
}

#[test]
fn a_variable_alone_leaves_every_host_open_and_joins_a_list() {
    let protected = || parse_protected("A=a.com").unwrap();
    let allowed = |list| spelled(&Egress::new(list, protected()).unwrap().allowed_hosts);
    assert_eq!(allowed(None), "*");
    assert_eq!(allowed(Some(Vec::new())), "a.com");
    assert_eq!(allowed(parse_hosts("b.com a.com").ok()), "b.com a.com");
    assert_eq!(Egress::new(None, Vec::new()), None);

    let hosts = |count| (0..count).map(|it| format!("h{it}.com ")).collect::<String>();
    let check = |count| Egress::new(parse_hosts(&hosts(count)).ok(), Vec::new()).unwrap().check();
    assert_eq!(check(256), Ok(()));
    assert!(check(3000).unwrap_err().contains("at most 256"));
}

#[test]
fn a_suggestion_allows_just_what_was_asked_for() {
    let asked =
        [("b.com", 443), ("b.com", 80), ("a.com", 22), ("npm", 80), ("crates.io", 443), ("*", 80)];
    let asked = asked.map(|(host, port)| Asked { host: host.into(), port, allowed: 1, blocked: 0 });
    assert_eq!(suggest(&asked), ["a.com:22", "b.com", "crates.io:443", "npm:80"]);
}

#[test]
fn whatever_is_read_is_read_the_same_once_written() {
    let pieces = "a B.com * *. . : :80 [ ] ::1 1.2.3.4 0x / // https:// @ , = é npm - \n";
    let pieces: Vec<_> = pieces.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(15);
    let mut read = 0;
    for _ in 0..20_000 {
        let typed: String =
            (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        for (_, hosts) in parse_protected(&typed).unwrap_or_default() {
            assert!(hosts.iter().all(|it| !it.covers("other.org", 443)), "{typed}");
        }
        for pattern in parse_hosts(&typed).unwrap_or_default() {
            let json = serde_json::to_string(&pattern).unwrap();
            assert_eq!(serde_json::from_str::<HostPattern>(&json).unwrap(), pattern, "{typed}");
            read += 1;
        }
    }
    assert!(read > 1000, "{read}");
}

#[test]
fn a_pattern_includes_the_narrower_ones() {
    let hosts = parse_hosts("* *.a.com *.b.a.com c.b.a.com c.b.a.com:443").unwrap();
    for (row, wide) in hosts.iter().enumerate() {
        for (column, narrow) in hosts.iter().enumerate() {
            assert_eq!(wide.includes(narrow), row <= column, "{wide} {narrow}");
        }
    }
}
