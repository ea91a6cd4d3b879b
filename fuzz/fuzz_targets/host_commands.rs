//! Whatever the host sends or a sandbox prints, nothing panics, and what is picked out of a script
//! is part of it.
#![no_main]

#[allow(dead_code)]
#[path = "../../host/worker/src/quirks/forms.rs"]
mod forms;
#[allow(dead_code)]
#[path = "../../host/worker/src/quirks/listing.rs"]
mod listing;
#[allow(dead_code)]
#[path = "../../host/worker/src/quirks/origin.rs"]
mod origin;
#[allow(dead_code)]
#[path = "../../host/worker/src/quirks/session.rs"]
mod session;

use forms::Form;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let folder = forms::quoted(&format!("{text}/.paperclip-runtime/github/run"));
    assert_eq!(Form::of(&format!("rm -rf -- {folder}")), Form::LaunchersRemoved);
    if let Form::SessionStart { packed: part, .. } | Form::Input { chunk: part } = Form::of(text) {
        assert!(text.contains(part));
    }
    Form::of_command(&Vec::from_iter(text.split('\0').map(String::from)));

    let folders = origin::folders_in(text.as_bytes()).into_iter().flatten();
    folders.for_each(|folder| assert!(folder.is_absolute()));
    assert!(text.contains(&listing::Listing::read(text.as_bytes()).base));

    let mut heard = session::Session::default();
    heard.hear(text);
    session::end_in(text);
    session::ends_turn(text);
    if !text.contains(char::REPLACEMENT_CHARACTER) {
        assert_eq!(heard.hear(&session::piece_of(text)).as_deref(), Some(text));
    }
});
