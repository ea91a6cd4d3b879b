//! What every call to the worker can reach.

use host_harness::Provider;

use super::held::Held;
use super::outbox::Outbox;
use super::setup::doors::Doors;

pub struct Worker {
    pub provider: Provider,
    pub outbox: Outbox,
    pub held: Held,
    pub doors: Doors,
}
