//! The two functions of the wasm module.

use std::cell::RefCell;

thread_local! {
    /// Holds a call's input, and then its output.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Makes room for a call's JSON followed by its bytes, and gives the address to write them at.
#[unsafe(no_mangle)]
extern "C" fn reserve(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        *buffer = vec![0; length];
        buffer.as_mut_ptr()
    })
}

/// Gives the address of three little-endian 32-bit words, then JSON, then bytes. The words are 1 for
/// an error, whose message stands in place of the JSON, and the two lengths.
#[unsafe(no_mangle)]
extern "C" fn call(json_length: usize) -> *const u8 {
    BUFFER.with_borrow_mut(|buffer| {
        let (json, bytes) = buffer.split_at(json_length);
        let answer = super::calls::call(json, bytes);
        let failed = usize::from(answer.is_err());
        let (json, bytes) = answer.unwrap_or_else(|message| (message.into_bytes(), Vec::new()));
        let words = [failed, json.len(), bytes.len()].map(usize::to_le_bytes);
        *buffer = [words.as_flattened(), &json, &bytes].concat();
        buffer.as_ptr()
    })
}
