//! No file that a sandbox calls git's index makes its reader fail badly.
#![no_main]

use bridge_transfer::history::paths_in_index;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [version, count, entries @ ..] = input else { return };
    let index = [b"DIRC", &[0, 0, 0, version % 5, 0, 0, 0, *count][..], entries].concat();
    let Some(paths) = paths_in_index(&index) else { return };
    assert_eq!(paths.len(), usize::from(*count));
    assert!(paths.iter().all(|path| !path.contains(&0)));
});
