//! A working tree's round trip, with the sandbox's end on a thread.

#[allow(dead_code)]
#[path = "../transfer/forgery.rs"]
mod forgery;
#[path = "../transfer/shelf.rs"]
mod shelf;

mod copies;
mod desk;
mod hostile;
mod large;
mod merging;
mod random;
mod review;
mod sending;
mod sparing;
mod undoing;
mod unreadable;
