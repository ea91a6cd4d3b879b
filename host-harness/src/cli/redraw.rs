//! Drawing the screen that a program has by now, for a terminal that joins it late.
//!
//! Its earlier output is not played again, since this terminal would answer the questions in it.

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};

use host_harness::{Control, Event, Stream, TerminalSize};
use tokio::sync::mpsc::{Receiver, Sender, UnboundedSender};

use super::terminal;

const ALTERNATE_SCREEN: &str = "\x1b[?1049h";
/// Twice what a runner keeps.
const MOST_BYTES: usize = 16 << 20;

/// Passes on the screen that the first `written` bytes leave, and then all later output.
pub async fn pass_on(
    mut events: Receiver<Event>,
    shown: Sender<Event>,
    written: u64,
    controls: &UnboundedSender<Control>,
) {
    let mut earlier = Vec::new();
    let mut lost = 0;
    while (earlier.len() as u64).saturating_add(lost) < written {
        match events.recv().await {
            Some(Event::Output(_, bytes)) => earlier.extend_from_slice(&bytes),
            Some(Event::Gap(bytes)) => lost = lost.saturating_add(bytes),
            Some(Event::Started) => {}
            None => break,
        }
        // A sandbox may claim any length.
        if earlier.len() > MOST_BYTES {
            break;
        }
    }
    if written > 0 {
        let size = terminal::size();
        // The sandbox chose these bytes, and a screen that can't be drawn must not keep a person out.
        let screen = catch_unwind(AssertUnwindSafe(|| screen_after(&earlier, size)));
        let is_whole = lost == 0 && screen.is_ok();
        _ = shown.send(Event::Output(Stream::Stdout, screen.unwrap_or_default().into())).await;
        if !is_whole {
            // A program draws all of itself again when its size changes.
            let columns = size.columns.saturating_sub(1).max(1);
            _ = controls.send(Control::Resize(TerminalSize { columns, ..size }));
        }
        _ = controls.send(Control::Resize(size));
    }
    while let Some(event) = events.recv().await {
        if shown.send(event).await.is_err() {
            break;
        }
    }
}

fn screen_after(output: &[u8], TerminalSize { columns, rows }: TerminalSize) -> String {
    let [rows, columns] = [rows, columns].map(|it| NonZeroU16::new(it).unwrap_or(NonZeroU16::MIN));
    let mut parser = vt100::Parser::new(rows, columns, 0);
    parser.process(output);
    let screen = parser.screen();
    let opening = if screen.alternate_screen() { ALTERNATE_SCREEN } else { "" };
    format!("{opening}{}", screen.state_formatted())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_screen_has_the_last_text_and_the_modes_and_none_of_the_questions() {
        let output = b"\x1b[c\x1b[?1049h\x1b[?2004hfirst\x1b[6n\x1b]11;?\x07\r\x1b[Ksecond";
        let screen = screen_after(output, TerminalSize { columns: 20, rows: 5 });
        assert!(screen.starts_with(ALTERNATE_SCREEN) && screen.contains("\x1b[?2004h"));
        assert!(screen.contains("second"));
        for absent in ["first", "\x1b[c", "\x1b[6n", "]11;"] {
            assert!(!screen.contains(absent), "{absent:?} in {screen:?}");
        }
    }
}
