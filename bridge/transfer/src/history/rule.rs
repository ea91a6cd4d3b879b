//! Which folders a history leaves out: those that a tool can build again. Ignored ones are recorded.

use crate::trail::join;
use crate::workspace::built::{PYTHON_PACKAGES, Paths, is_built};
use crate::workspace::listing::{has_git, split};

const BYTECODE: &[u8] = b"__pycache__";
/// A folder of this name is often a project's own, so it counts only beside a file of these tools.
const TARGET: &[u8] = b"target";
const TARGET_MAKERS: [&[u8]; 3] = [b"Cargo.toml", b"pom.xml", b"build.sbt"];

pub(super) fn can_be_built_again(folder: &[u8], paths: &mut impl Paths) -> bool {
    let (above, name) = split(folder);
    // A branch may have any name.
    !has_git(folder)
        && ([BYTECODE, PYTHON_PACKAGES].contains(&name)
            || is_built(folder, paths)
            || name == TARGET && TARGET_MAKERS.iter().any(|file| paths.has(&join(above, file))))
}
