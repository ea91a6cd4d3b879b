//! `--git`, `fetch` and `diff`, with real repositories and real git at both ends.

mod desk;
mod diff;
mod fetch;
mod filters;
mod own_tree;
mod pull;
mod setting_aside;
mod shapes;
mod sync;
