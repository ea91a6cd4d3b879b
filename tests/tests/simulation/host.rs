//! How the host calls the plugin about a lease.

use std::rc::Rc;

use plugin::call::Call;
use plugin::error::{Error, Kind};
use plugin::types::lease::Lease;
use serde_json::Value;

use crate::network::Network;
use crate::world::{Name, World};

pub fn name(lease: &Lease) -> Name {
    (lease.id.clone(), lease.generation("").unwrap().clone())
}

/// A call that may fail only in bad weather, or because its lease is lost.
pub async fn call<T>(
    world: &Rc<World>,
    config: &Value,
    act: impl AsyncFnOnce(&Call) -> Result<T, Error>,
) -> Result<T, Error> {
    let network = Network::new(world);
    let began = world.now();
    let result = network.call(config, world.one_of(&[56_000, 326_000]), act).await;
    if let Some(error) = result.as_ref().err().filter(|error| error.kind != Kind::LeaseLost) {
        world.trace(format_args!("{error}"));
        let was_stormy = began < world.weather.get().calm_at + 2_000;
        assert!(was_stormy, "it failed on a good network: {error}");
    }
    result
}
