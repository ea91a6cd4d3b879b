//! The routes of a runner that a bridge calls for itself.

#[derive(Clone, Copy, Debug)]
pub struct Endpoint(&'static str);

impl Endpoint {
    pub const STATUS: Self = Self("/status");
    pub const STATUS_WITH_PORTS: Self = Self("/status?ports=true");
    pub const DIRECTORIES: Self = Self("/directories");
    pub const STOP: Self = Self("/stop");
    pub const PREPARE: Self = Self("/prepare");
    pub const MARK: Self = Self("/mark");
    pub const SEAL: Self = Self("/seal");
    pub const UNSEAL: Self = Self("/unseal");
    pub const SETUP: Self = Self("/setup");
    pub const COLLECT: Self = Self(bridge_wire::history::COLLECT_PATH);
    pub const FLUSH: Self = Self("/history/flush");
    pub const EXEC: Self = Self("/exec");

    pub fn path(self) -> &'static str {
        self.0
    }
}
