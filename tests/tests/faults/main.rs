//! Faults on real sockets: the worker and its component, a fault proxy, and each of our bridges.

/// Makes a test of each function for the local bridge, and one for the template on workerd.
macro_rules! on_both_bridges {
    ($($test:ident),* $(,)?) => {
        mod local {
            $(#[test] fn $test() { super::$test(end_to_end::Kind::Plain) })*
        }
        mod workerd {
            $(#[test] fn $test() { super::$test(end_to_end::Kind::Workerd) })*
        }
    };
}

mod answers;
mod containers;
mod cuts;
mod deadlines;
mod holders;
mod leases;
mod rig;
mod soak;
mod usage;
