//! The bridges that tests run on.

use std::sync::Mutex;

use end_to_end::raw::Client;
use end_to_end::{Bridge, Kind};

pub const NEXT_TOKEN: &str = "next-token-0c9d8e7f6a5b4c3d";
const VARIABLES: &[(&str, &str)] = &[("BRIDGE_AUTH_TOKEN_NEXT", NEXT_TOKEN)];

pub fn on_local(test: fn(&Client)) {
    test(&Client::of(&Bridge::start(Kind::Plain, VARIABLES).unwrap()));
}

/// workerd is slow to start, so one that has passed a test is kept for the next. It stops by itself
/// when this process ends.
pub fn on_workerd(test: fn(&Client)) {
    static SPARE: Mutex<Vec<Bridge>> = Mutex::new(Vec::new());
    let spare = SPARE.lock().unwrap().pop();
    let Some(bridge) = spare.or_else(|| Bridge::start(Kind::Workerd, VARIABLES)) else { return };
    // workerd has no use for it, and nothing would remove it later.
    _ = std::fs::remove_dir(bridge.folder());
    let client = Client::of(&bridge);
    test(&client);
    client.destroy_all();
    SPARE.lock().unwrap().push(bridge);
}

/// A bridge for one test alone, or none if this machine can't run it.
pub fn start(kind: Kind, variables: &[(&str, &str)]) -> Option<(Bridge, Client)> {
    let bridge = Bridge::start(kind, variables)?;
    let client = Client::of(&bridge);
    Some((bridge, client))
}

/// Does `count` things at the same time.
pub fn at_once<T: Send>(count: usize, act: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let act = &act;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || act(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
