//! The sender's turns: a summary of its sources, then the entries that the receiver lacks.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{CWD, FileType};

use crate::content::send_content;
use crate::entry::{self, Inode, Meta, tag};
use crate::error::Result;
use crate::folder::{self, file_type};
use crate::job::Job;
use crate::mapping::{Meter, Outcome, Progress};
use crate::scan::{Body, Node, scan, stat_source, unless_gone};
use crate::stream::{Input, Output};
use crate::survey::MAX_GROUPS;
use crate::trail::{Allowance, Trail};

/// Single files that add up to no more than this cost less to send than to ask about.
const SMALL_BATCH: u64 = 64 << 10;
const ENTRIES_PER_GROUP: usize = 256;

pub(crate) fn send(
    job: &Job,
    input: &mut Input,
    output: &mut Output,
    progress: &mut dyn FnMut(Progress),
) -> Result<Outcome> {
    let compare = !job.from_scratch && !is_small(job)?;
    let mut entries = Allowance::entries(job.limits.max_entries);
    let roots = job.tasks.iter().map(|task| scan(job, task, compare, &mut entries));
    let roots = roots.collect::<Result<Vec<_>>>()?;
    let mut files = 0;
    for root in &roots {
        root.each_entry(&mut |node| files += u64::from(matches!(node.body, Body::File { .. })));
    }
    output.number(files)?;
    output.flag(compare)?;
    let needs: Vec<Option<Need>> = if compare {
        roots.iter().try_for_each(|root| write_summary(root, output))?;
        output.end_turn()?;
        roots.iter().map(|root| Need::read(root, input)).collect::<Result<_>>()?
    } else {
        roots.iter().map(|_| Some(Need { groups: vec![true], kept: HashSet::new() })).collect()
    };
    if compare && needs.iter().all(Option::is_none) {
        return Ok(Outcome::unchanged(files, progress));
    }

    let work = || {
        let all = job.tasks.iter().zip(&roots).zip(&needs);
        all.filter_map(|((task, root), need)| Some((task, root, need.as_ref()?)))
    };
    let total_bytes = work().map(|(_, root, need)| need.bytes(root)).fold(0, u64::saturating_add);
    output.number(total_bytes)?;
    let mut meter = Meter::start(files, total_bytes, progress);
    for (task, root, need) in work() {
        let mut packer = Packer {
            output,
            meter: &mut meter,
            need,
            trail: Trail::new(&task.mapping.source),
            follow: task.mapping.follow_symlinks,
            shared: HashMap::new(),
        };
        packer.entry(CWD, root)?;
    }
    output.end_turn()?;
    Ok(Outcome { totals: meter.totals, had_entries: true })
}

fn is_small(job: &Job) -> Result<bool> {
    let mut bytes: u64 = 0;
    for task in &job.tasks {
        let stat = stat_source(task)?;
        bytes = bytes.saturating_add(stat.st_size as u64);
        if file_type(&stat) == FileType::Directory || bytes > SMALL_BATCH {
            return Ok(false);
        }
    }
    Ok(true)
}

fn group_count(root: &Node) -> usize {
    let mut entries = 0;
    root.each_entry(&mut |_| entries += 1);
    (entries / ENTRIES_PER_GROUP).clamp(1, MAX_GROUPS)
}

/// A sum of states for each group, and the outline of the folders.
fn write_summary(root: &Node, output: &mut Output) -> Result<()> {
    let count = group_count(root);
    let mut sums = vec![0_u128; count];
    root.each_entry(&mut |node| {
        let sum = &mut sums[entry::group(node.key, count)];
        *sum = sum.wrapping_add(node.state);
    });
    output.list(sums, Output::hash)?;
    output.flag(matches!(root.body, Body::Folder(_)))?;
    write_outline(root, output)
}

fn write_outline(node: &Node, output: &mut Output) -> Result<()> {
    let Body::Folder(children) = &node.body else { return Ok(()) };
    let folders: Vec<_> =
        children.iter().filter(|child| matches!(child.body, Body::Folder(_))).collect();
    output.list(&folders, |output, child| output.bytes(&child.name))?;
    folders.iter().try_for_each(|child| write_outline(child, output))
}

/// What the receiver lacks of one source.
struct Need {
    /// Whether each group differs.
    groups: Vec<bool>,
    /// The keys of the files in those groups whose content it has.
    kept: HashSet<u128>,
}

impl Need {
    fn read(root: &Node, input: &mut Input) -> Result<Option<Self>> {
        if !input.flag()? {
            return Ok(None);
        }
        let groups = (0..group_count(root)).map(|_| input.flag()).collect::<Result<_>>()?;
        let mut need = Self { groups, kept: HashSet::new() };
        let offers = input.at_most(u32::MAX.into(), "a count of files")?;
        if offers == 0 {
            return Ok(Some(need));
        }
        // Offers are looked up as they come, so that their number costs no memory.
        let mut keys = HashMap::new();
        root.each_entry(&mut |node| {
            if let Body::File { content, .. } = node.body
                && need.differs(node)
            {
                keys.insert(entry::fingerprint(node.key, content), node.key);
                keys.insert(node.state, node.key);
            }
        });
        for _ in 0..offers {
            need.kept.extend(keys.get(&input.hash()?));
        }
        Ok(Some(need))
    }

    fn differs(&self, node: &Node) -> bool {
        self.groups[entry::group(node.key, self.groups.len())]
    }

    fn lacks_content(&self, node: &Node) -> bool {
        self.differs(node) && !self.kept.contains(&node.key)
    }

    /// Folders are always walked, and hard links always made good.
    fn includes(&self, node: &Node) -> bool {
        matches!(node.body, Body::Folder(_) | Body::File { shared: Some(_), .. })
            || self.differs(node)
    }

    fn bytes(&self, root: &Node) -> u64 {
        let (mut bytes, mut met) = (0_u64, HashSet::new());
        root.each_entry(&mut |node| {
            if let Body::File { size, shared, .. } = node.body
                && shared.is_none_or(|inode| met.insert(inode))
                && self.lacks_content(node)
            {
                bytes = bytes.saturating_add(size);
            }
        });
        bytes
    }
}

struct Packer<'a, 'output, 'meter> {
    output: &'a mut Output<'output>,
    meter: &'a mut Meter<'meter>,
    need: &'a Need,
    trail: Trail,
    follow: bool,
    /// Files with several names, numbered as they were sent.
    shared: HashMap<Inode, u64>,
}

impl Packer<'_, '_, '_> {
    fn entry(&mut self, parent: BorrowedFd, node: &Node) -> Result<()> {
        let follow = self.follow || self.trail.depth() == 0;
        match node.body {
            Body::Folder(ref children) => {
                let opened = unless_gone(&self.trail, folder::open(parent, &node.name, follow))?;
                let Some(folder) = opened else { return self.output.number(tag::GONE) };
                self.begin(tag::FOLDER, node.meta)?;
                let children: Vec<_> =
                    children.iter().filter(|child| self.need.includes(child)).collect();
                self.output.list(&children, |output, child| output.bytes(&child.name))?;
                for child in children {
                    self.trail.push(&child.name)?;
                    self.entry(folder.as_fd(), child)?;
                    self.trail.pop();
                }
                Ok(())
            }
            Body::Symlink(ref target) => {
                self.begin(tag::SYMLINK, node.meta)?;
                self.output.bytes(target)
            }
            Body::File { content, shared, .. } => {
                if let Some(&number) = shared.and_then(|inode| self.shared.get(&inode)) {
                    self.output.number(tag::HARD_LINK)?;
                    return self.output.number(number);
                }
                if self.need.lacks_content(node) {
                    let opened = folder::open_file(parent, &node.name, follow);
                    let Some((file, stat)) = unless_gone(&self.trail, opened)? else {
                        return self.output.number(tag::GONE);
                    };
                    self.begin(tag::FILE, Meta::of(&stat).limited(0, Some(node.meta.mode)))?;
                    let (size, path) = (stat.st_size as u64, self.trail.path());
                    send_content(self.output, file, size, &path, |piece| {
                        self.meter.add_bytes(piece.len())
                    })?;
                    self.meter.add_file();
                } else {
                    self.begin(tag::KEPT, node.meta)?;
                    self.output.hash(content)?;
                }
                if let Some(inode) = shared {
                    self.shared.insert(inode, self.shared.len() as u64);
                }
                self.output.flag(shared.is_some())
            }
        }
    }

    fn begin(&mut self, tag: u64, meta: Meta) -> Result<()> {
        self.output.number(tag)?;
        meta.write(self.output)
    }
}
