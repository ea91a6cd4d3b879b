//! Checks of commands on a terminal.

use anyhow::Result;
use host_sandbox::{Command, Console, Control, Status, TerminalSize};

use crate::check::{Check, check};
use crate::fixture::{Fixture, beside, read_until, same};

pub fn checks() -> Vec<Check> {
    vec![
        check!("a terminal has a size, takes keys, is resized and passes on Ctrl-C", terminal)
            .needs("terminal"),
    ]
}

async fn terminal(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let script = r#"stty size; read -r line < /dev/tty; echo "got $line"
        until [ "$(stty size)" = "50 132" ]; do sleep 0.05; done; echo resized; exec sleep 600"#;
    let command = Command {
        terminal: Some(TerminalSize { columns: 100, rows: 30 }),
        ..Command::shell(script)
    };
    let (console, mut peer, keys) = Console::streaming();
    let person = async {
        read_until(&mut peer, b"30 100\r\n").await?;
        keys.send(Ok("hellp\x7fo\r".into())).await?;
        read_until(&mut peer, b"got hello\r\n").await?;
        peer.controls.send(Control::Resize(TerminalSize { columns: 132, rows: 50 }))?;
        read_until(&mut peer, b"resized").await?;
        Ok(keys.send(Ok("\x03".into())).await?)
    };
    same(
        beside(environment.execute(lease, &command, console), person).await?,
        Status::Signalled("SIGINT".into()),
    )
}
