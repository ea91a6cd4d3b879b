//! A sandbox's network, allowed hosts and protected variables,
//! through the command line, against servers on loopback.

mod allowing;
mod connections;
mod own_network;
mod protecting;
mod rig;

use rig::Rig;

#[test]
fn a_secret_works_and_stays_outside_under_bubblewrap() {
    Rig::on_bubblewrap().into_iter().for_each(protecting::story);
}

#[test]
fn a_secret_works_and_stays_outside_on_docker() {
    Rig::on_docker().into_iter().for_each(protecting::story);
}

#[test]
fn only_listed_hosts_are_reached_under_bubblewrap() {
    Rig::on_bubblewrap().into_iter().for_each(allowing::story);
}

#[test]
fn only_listed_hosts_are_reached_on_docker() {
    Rig::on_docker().into_iter().for_each(allowing::story);
}
