//! The routes of a runner that a bridge calls for itself.

#[derive(Clone, Copy, Debug)]
pub enum Endpoint {
    Status,
    StatusWithPorts,
    Directories,
    Stop,
    Prepare,
    Mark,
    Seal,
    Unseal,
    Setup,
    Exec,
}

impl Endpoint {
    pub fn path(self) -> &'static str {
        match self {
            Self::Status => "/status",
            Self::StatusWithPorts => "/status?ports=true",
            Self::Directories => "/directories",
            Self::Stop => "/stop",
            Self::Prepare => "/prepare",
            Self::Mark => "/mark",
            Self::Seal => "/seal",
            Self::Unseal => "/unseal",
            Self::Setup => "/setup",
            Self::Exec => "/exec",
        }
    }
}
