//! The sender's half of a comparison: the summary of a source, and what the answer says is needed.

use std::collections::{HashMap, HashSet};

use crate::content::{Signatures, is_large};
use crate::entry;
use crate::error::Result;
use crate::scan::{Body, Node};
use crate::stream::{Input, Output};
use crate::survey::MAX_GROUPS;

const ENTRIES_PER_GROUP: usize = 256;

fn group_count(root: &Node) -> usize {
    (root.entries().count() / ENTRIES_PER_GROUP).clamp(1, MAX_GROUPS)
}

/// The key and the fingerprint of each large file, under its first name.
fn large_files(root: &Node) -> Vec<[u128; 2]> {
    let large = root.entries().filter_map(|node| match node.body {
        Body::File { size, content, .. } if is_large(size) && content != 0 => {
            Some([node.key, entry::fingerprint(node.key, content)])
        }
        _ => None,
    });
    large.collect()
}

/// A sum of states for each group, the large files, and the outline of the folders.
pub(crate) fn write_summary(root: &Node, output: &mut Output) -> Result<()> {
    let count = group_count(root);
    let mut sums = vec![0_u128; count];
    for node in root.entries() {
        let sum = &mut sums[entry::group(node.key, count)];
        *sum = sum.wrapping_add(node.state);
    }
    output.list(sums, Output::hash)?;
    output
        .list(large_files(root), |output, pair| pair.iter().try_for_each(|&it| output.hash(it)))?;
    output.flag(root.is_folder())?;
    write_outline(root, output)
}

fn write_outline(node: &Node, output: &mut Output) -> Result<()> {
    let Body::Folder(children) = &node.body else { return Ok(()) };
    let folders: Vec<_> = children.iter().filter(|child| child.is_folder()).collect();
    output.list(&folders, |output, child| output.bytes(&child.name))?;
    folders.iter().try_for_each(|child| write_outline(child, output))
}

/// What the receiver lacks of one source.
pub(crate) struct Need {
    /// Whether each group differs.
    groups: Vec<bool>,
    /// The keys of the files in those groups whose content it has.
    kept: HashSet<u128>,
    pub signatures: Signatures,
}

impl Need {
    pub fn everything() -> Self {
        Self { groups: vec![true], kept: HashSet::new(), signatures: Signatures::default() }
    }

    pub fn read(root: &Node, input: &mut Input, room: &mut usize) -> Result<Option<Self>> {
        if !input.flag()? {
            return Ok(None);
        }
        let groups = (0..group_count(root)).map(|_| input.flag()).collect::<Result<_>>()?;
        let signatures = Signatures::read(input, large_files(root).len(), room)?;
        let mut need = Self { groups, kept: HashSet::new(), signatures };
        let offers = input.at_most(u32::MAX.into(), "a count of files")?;
        if offers == 0 {
            return Ok(Some(need));
        }
        // Offers are looked up as they come, so that their number costs no memory.
        let mut keys = HashMap::new();
        for node in root.entries().filter(|node| need.differs(node)) {
            if let Body::File { content, .. } = node.body {
                keys.insert(entry::fingerprint(node.key, content), node.key);
                keys.insert(node.state, node.key);
            }
        }
        for _ in 0..offers {
            need.kept.extend(keys.get(&input.hash()?));
        }
        Ok(Some(need))
    }

    fn differs(&self, node: &Node) -> bool {
        self.groups[entry::group(node.key, self.groups.len())]
    }

    pub fn lacks_content(&self, node: &Node) -> bool {
        self.differs(node) && !self.kept.contains(&node.key)
    }

    /// Folders are always walked, and hard links always made good.
    pub fn includes(&self, node: &Node) -> bool {
        matches!(node.body, Body::Folder(_) | Body::File { shared: Some(_), .. })
            || self.differs(node)
    }

    pub fn bytes(&self, root: &Node) -> u64 {
        let mut bytes = 0_u64;
        let mut met = HashSet::new();
        for node in root.entries() {
            if let Body::File { size, shared, .. } = node.body
                && shared.is_none_or(|inode| met.insert(inode))
                && self.lacks_content(node)
            {
                bytes = bytes.saturating_add(size);
            }
        }
        bytes
    }
}
