//! Any text is read or refused at a line that it has, and any value survives double quotes.
#![no_main]

#[allow(dead_code)]
#[path = "../../host/sandbox/src/dotenv.rs"]
mod dotenv;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut variables = dotenv::Variables::new();
    if let Err(mistake) = dotenv::parse(text, &mut variables, |name| name == "HOME") {
        assert!(mistake.line <= text.split(['\r', '\n']).count());
    }
    let escaped =
        text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('\r', r"\r");
    if dotenv::parse(&format!("A=\"{escaped}\""), &mut variables, |_| true).is_ok() {
        assert_eq!(variables["A"], text);
    } else {
        assert!(text.len() > 100_000);
    }
});
