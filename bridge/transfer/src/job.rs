//! The host's first words: what is to be moved, and which way.

use std::path::{Path, PathBuf};

use crate::entry::{ALL_MODE_BITS, WITHOUT_SET_ID};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::gitignore::Repository;
use crate::links::ForeignLinks;
use crate::mapping::{Kind, Limits, Mapping};
use crate::stream::{Input, Output};
use crate::trail::{MAX_PATH, as_bytes, as_path};

const MAX_ITEMS: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Push,
    Pull,
}

impl Direction {
    /// The bits of a mode that travel this way.
    pub fn mode_mask(self) -> u32 {
        match self {
            Self::Push => ALL_MODE_BITS,
            Self::Pull => WITHOUT_SET_ID,
        }
    }
}

pub(crate) struct Job {
    pub direction: Direction,
    pub format: Format,
    pub limits: Limits,
    /// The receiver is known to have nothing, so there is nothing to compare.
    pub from_scratch: bool,
    pub tasks: Vec<Task>,
    /// If set, the host notes the links of a pull in it, and minds it in a push.
    pub foreign_links: Option<ForeignLinks>,
}

pub(crate) struct Task {
    pub mapping: Mapping,
    pub repository: Repository,
}

impl Job {
    pub fn new(direction: Direction, mappings: &[Mapping], limits: Limits) -> Result<Self> {
        mappings.iter().try_for_each(validate)?;
        let task = |mapping: &Mapping| Task {
            mapping: mapping.clone(),
            repository: Repository::default(),
        };
        Ok(Self {
            direction,
            format: Format::default(),
            limits,
            from_scratch: false,
            tasks: mappings.iter().map(task).collect(),
            foreign_links: None,
        })
    }

    /// `tree` picks the path of a mapping that is on this side.
    pub fn find_repositories(&mut self, tree: fn(&Mapping) -> &Path) {
        for task in self.tasks.iter_mut().filter(|task| task.mapping.gitignore) {
            task.repository = Repository::around(tree(&task.mapping));
        }
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.flag(self.direction == Direction::Pull)?;
        output.number(self.limits.max_bytes)?;
        output.number(self.limits.max_entries)?;
        output.flag(self.from_scratch)?;
        output.list(&self.tasks, |output, task| {
            let mapping = &task.mapping;
            // The sandbox is not told where things are on the host.
            let here = Path::new(".");
            let (source, target) = match self.direction {
                Direction::Push => (mapping.source_name().unwrap_or(here), &*mapping.target),
                Direction::Pull => (&*mapping.source, here),
            };
            output.bytes(as_bytes(source))?;
            output.bytes(as_bytes(target))?;
            output.number(mapping.kind as u64)?;
            output.list(mapping.mode, |output, mode| output.number(mode.into()))?;
            output.list(&mapping.exclude, |output, pattern| output.bytes(pattern.as_bytes()))?;
            output.flag(mapping.follow_symlinks)?;
            output.flag(mapping.gitignore)?;
            match self.direction {
                Direction::Push => task.repository.write(output),
                // An earlier try may have found the host's own rules, which stay on the host.
                Direction::Pull => Repository::default().write(output),
            }
        })
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        Ok(Self {
            direction: if input.flag()? { Direction::Pull } else { Direction::Push },
            format: Format::Parts,
            limits: Limits { max_bytes: input.number()?, max_entries: input.number()? },
            from_scratch: input.flag()?,
            tasks: input.list(MAX_ITEMS, read_task)?,
            foreign_links: None,
        })
    }
}

fn read_task(input: &mut Input) -> Result<Task> {
    let path = |input: &mut Input| Ok(PathBuf::from(as_path(&input.bytes(MAX_PATH)?)));
    let mapping = Mapping {
        source: path(input)?,
        target: path(input)?,
        kind: [Kind::File, Kind::Directory, Kind::Any][input.at_most(2, "a kind")? as usize],
        mode: input.list(1, |input| Ok(input.number()? as u32))?.pop(),
        exclude: input
            .list(MAX_ITEMS, |input| Ok(String::from_utf8_lossy(&input.bytes(MAX_PATH)?).into()))?,
        follow_symlinks: input.flag()?,
        gitignore: input.flag()?,
    };
    validate(&mapping)?;
    Ok(Task { mapping, repository: Repository::read(input)? })
}

fn validate(mapping: &Mapping) -> Result<()> {
    for (role, path) in [("source", &mapping.source), ("target", &mapping.target)] {
        let bytes = as_bytes(path);
        if bytes.is_empty() || bytes.len() > MAX_PATH || bytes.contains(&0) {
            return Err(Error::new(
                format_args!("the {role} \"{}\" is not a path", path.display()),
                format_args!("give 1 to {MAX_PATH} bytes without a NUL; `.` is the current folder"),
            ));
        }
    }
    if mapping.exclude.iter().any(|pattern| pattern.len() > MAX_PATH) {
        return Err(Error::new(
            format_args!("an exclude pattern is longer than {MAX_PATH} bytes"),
            "give each pattern as an item of its own",
        ));
    }
    match mapping.mode {
        Some(mode) if mode > ALL_MODE_BITS => Err(Error::new(
            format_args!("{mode:#o} is not a mode for {}", mapping.target.display()),
            "give permission bits only, up to 0o7777",
        )),
        _ => Ok(()),
    }
}
