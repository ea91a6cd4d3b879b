//! The sender's turns: a summary of its sources, then the entries that the receiver lacks.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{CWD, FileType};

use crate::content::{Signatures, Span, send_content};
use crate::entry::{Inode, Meta, tag};
use crate::error::Result;
use crate::folder::{self, file_type};
use crate::format::Format;
use crate::job::{Direction, Job};
use crate::mapping::{Meter, Progress, Totals};
use crate::scan::{Body, Node, scan, stat_source, unless_gone};
use crate::stream::{Input, Output};
use crate::summary::{Need, write_summary};
use crate::trail::{Allowance, Trail};

/// Single files that add up to no more than this cost less to send than to ask about.
const SMALL_BATCH: u64 = 64 << 10;

pub(crate) fn send(
    job: &Job,
    input: &mut Input,
    output: &mut Output,
    progress: &mut dyn FnMut(Progress),
) -> Result<Totals> {
    let compare = !job.from_scratch && !is_small(job)?;
    let mut entries = Allowance::entries(job.limits.max_entries);
    let sources = job.tasks.iter().map(|task| scan(job, task, compare, &mut entries));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let nodes = sources.iter().flat_map(Node::entries);
    output.number(nodes.filter(|node| matches!(node.body, Body::File { .. })).count() as u64)?;
    output.flag(compare)?;
    let needs: Vec<Option<Need>> = if compare {
        sources.iter().try_for_each(|source| write_summary(source, output))?;
        output.end_turn()?;
        let room = &mut if job.format == Format::Parts { Signatures::ROOM } else { 0 };
        sources.iter().map(|source| Need::read(source, input, room)).collect::<Result<_>>()?
    } else {
        sources.iter().map(|_| Some(Need::everything())).collect()
    };
    if compare && needs.iter().all(Option::is_none) {
        return Ok(Meter::start(0, progress).totals);
    }

    let work = || {
        let all = job.tasks.iter().zip(&sources).zip(&needs);
        all.filter_map(|((task, root), need)| Some((task, root, need.as_ref()?)))
    };
    let total_bytes = work().map(|(_, root, need)| need.bytes(root)).fold(0, u64::saturating_add);
    output.number(total_bytes)?;
    let mut meter = Meter::start(total_bytes, progress);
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
    if job.direction == Direction::Push {
        // The sandbox says that it is done.
        input.flag()?;
    }
    Ok(meter.totals)
}

fn is_small(job: &Job) -> Result<bool> {
    let mut bytes: u64 = 0;
    for task in &job.tasks {
        let stat = stat_source(&task.mapping)?;
        bytes = bytes.saturating_add(stat.st_size as u64);
        if file_type(&stat) == FileType::Directory || bytes > SMALL_BATCH {
            return Ok(false);
        }
    }
    Ok(true)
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
                    let size = stat.st_size as u64;
                    let path = self.trail.path();
                    let signature = self.need.signatures.of(node.key);
                    let progress = &mut |span: Span| self.meter.add_bytes(span.length());
                    send_content(self.output, (&file, size), signature, &path, progress)?;
                    self.meter.totals.files += 1;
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
