//! The sandbox's pair of streams: it answers in the host's version, and says why it fails.

use std::io::{Read, Write};

use super::block::version::{MAPPINGS, WORKSPACE};
use super::input::Input;
use super::output::Output;
use crate::error::Result;

/// `answer` is told the version.
pub(crate) fn respond(
    reader: &mut dyn Read,
    writer: &mut dyn Write,
    answer: impl FnOnce(u8, &mut Input, &mut Output) -> Result<()>,
) -> Result<()> {
    let mut input = Input::new(reader, "host");
    let version = input.greeting(MAPPINGS..=WORKSPACE);
    let mut output = Output::speaking(writer, *version.as_ref().unwrap_or(&MAPPINGS));
    version.and_then(|version| answer(version, &mut input, &mut output)).inspect_err(|error| {
        if !output.is_broken() {
            // If this fails too, the host sees the stream end.
            let _ = output.fail(error);
        }
    })
}
