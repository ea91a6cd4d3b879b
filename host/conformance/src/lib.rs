//! Checks of the component and a bridge, through the fake host. `conformance` runs them all, and
//! `doctor` those that tell an operator whether a deployment works.

mod caps;
mod check;
mod commands;
mod confinement;
mod egress;
mod files;
mod fixture;
mod history;
mod isolation;
mod lifecycle;
mod output;
mod own_network;
mod ports;
mod saving;
mod setup;
mod spending;
mod suite;
mod terminals;

pub use check::Check;
pub use suite::{Report, Suite, Verdict};

/// Every check, in the order to run them.
pub fn checks() -> Vec<Check> {
    [
        setup::checks(),
        output::checks(),
        commands::checks(),
        terminals::checks(),
        files::checks(),
        ports::checks(),
        egress::checks(),
        confinement::checks(),
        own_network::checks(),
        caps::checks(),
        saving::checks(),
        history::checks(),
        spending::checks(),
        lifecycle::checks(),
    ]
    .concat()
}
