//! A bridge that is also its own runner, as `host-harness` is. The tests run it as a process.
//!
//! `BRIDGE_AUTH_TOKEN=… bridge STATE_DIR [auto|bubblewrap|none] [forever|until-empty|process] [LIMITS_JSON]`
//! prints its URL, and serves until SIGTERM.

use std::error::Error;
use std::process::ExitCode;

use bridge_local::{Bridge, Isolation, Lifetime, Options};
use tokio::signal::unix::{SignalKind, signal};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let arg = |index: usize| args.get(index).map(String::as_str);
    if arg(0) == Some("runner") {
        return Ok(bridge_runner::main(std::env::args_os().skip(2)));
    }
    let options = Options {
        listen: "127.0.0.1:0".parse()?,
        state_dir: arg(0).ok_or("name a state folder")?.into(),
        token: std::env::var("BRIDGE_AUTH_TOKEN").unwrap_or_default(),
        second_token: std::env::var("SECOND_TOKEN").ok(),
        runner: vec![std::env::current_exe()?.into(), "runner".into()],
        isolation: match arg(1) {
            Some("bubblewrap") => Isolation::Bubblewrap,
            Some("none") => Isolation::None,
            _ => Isolation::Auto,
        },
        lifetime: match arg(2) {
            Some("until-empty") => Lifetime::UntilEmpty,
            Some("process") => Lifetime::Process,
            _ => Lifetime::Forever,
        },
        limits: arg(3).map(serde_json::from_str).transpose()?.unwrap_or_default(),
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let bridge = Bridge::start(options).await.map_err(|error| error.to_string())?;
        println!("{}", bridge.url());
        bridge.isolation_warning().inspect(|warning| eprintln!("warning: {warning}"));
        tokio::select! {
            _ = terminate.recv() => {}
            () = bridge.finished() => {}
        }
        bridge.shutdown().await;
        Ok(ExitCode::SUCCESS)
    })
}
