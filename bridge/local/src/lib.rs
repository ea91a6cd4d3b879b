//! The bridge on this machine.
