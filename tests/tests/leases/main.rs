//! How each of our bridges carries out what the lease core decides, asked over plain HTTP. The rules
//! themselves are tested in `bridge/leases/tests/core`.

/// Makes a test of each function for the local bridge, and one for the template on workerd. It is
/// given a client of a bridge that has no leases, or after `kind:` which bridge to start.
macro_rules! on_both_bridges {
    (kind: $($test:ident),* $(,)?) => {
        mod on_a_local_bridge {
            $(#[test] fn $test() { super::$test(end_to_end::Kind::Isolated) })*
        }
        mod on_its_own_workerd {
            $(#[test] fn $test() { super::$test(end_to_end::Kind::Workerd) })*
        }
    };
    ($($test:ident),* $(,)?) => {
        mod local {
            $(#[test] fn $test() { crate::bridges::on_local(super::$test) })*
        }
        mod workerd {
            $(#[test] fn $test() { crate::bridges::on_workerd(super::$test) })*
        }
    };
}

mod acquiring;
mod background;
mod bridges;
mod damage;
mod holders;
mod ingress;
mod old_routes;
mod previews;
mod requests;
mod sleeping;
mod snapshots;
mod spending;
mod trouble;
mod using;
