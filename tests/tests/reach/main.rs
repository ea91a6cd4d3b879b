//! Forwards, previews, ssh and the host's custom images, with the real binary and OpenSSH's clients.

mod custom_images;
mod forwards;
mod previews;
mod rig;
mod sites;
mod ssh;
mod ssh_tools;
