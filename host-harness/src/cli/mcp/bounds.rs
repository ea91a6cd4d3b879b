//! What the person who started the server has allowed.

use std::path::PathBuf;

use crate::cli::shape::wanted::Wanted;
use crate::cli::target::Target;

pub struct Bounds {
    pub target: Target,
    pub wanted: Wanted,
    pub folder: Option<PathBuf>,
    pub sends_history: bool,
    pub state: PathBuf,
}
