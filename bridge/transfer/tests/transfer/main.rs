//! The host's end against the sandbox's, over real pipes and files.

mod failures;
mod filters;
mod forgery;
mod hostile;
mod landing;
mod link;
mod removal;
mod round_trip;
mod shelf;
mod tree;
