//! Makes the workspace a copy of what git lists in a folder, and records what was sent.

use std::collections::BTreeSet;
use std::path::Path;

use super::client::Client;
use super::handle::{Workspace, survey_visible, total_size};
use super::listing::{Listing, State, split, steps, to_path};
use super::local::Source;
use super::mirror::Need;
use super::record::{Changes, Record, set};
use super::report::{Plan, Unpulled};
use super::stored;
use super::tree::Tree;
use super::walk::ignored_part;
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::folder;
use crate::gitignore::{Ignores, Rules};
use crate::links::ForeignLinks;
use crate::mapping::Meter;
use crate::trail::{as_bytes, is_git};

/// The most that one sync saves of the work that it overwrites.
const MAX_SAVED_BYTES: u64 = 64 << 20;

/// A folder on this machine, as a sync found it.
struct Local {
    tree: Tree,
    rules: Rules,
    listing: Listing,
    /// The files that were modified since the last sync, whether or not they differ.
    touched: BTreeSet<Vec<u8>>,
    read_at: u64,
}

impl Local {
    fn read(folder: &Path, record: &Record, is_stopped: &dyn Fn() -> bool) -> Result<Self> {
        let (mut tree, read_at) = (Tree::open(folder)?, stored::now());
        let Source { entries, rules } = Source::find(&mut tree)?;
        let (mut listing, mut touched) = (Listing::new(), BTreeSet::new());
        let pulled = record.pulled.get(as_bytes(&tree.root));
        for (path, stat) in entries {
            if is_stopped() {
                return Err(Error::stopped());
            }
            let state = tree.state_of(&path, &stat)?;
            if state.content().is_some()
                && record.folder == as_bytes(&tree.root)
                && (record.synced_at..read_at).contains(&Meta::of(&stat).nanoseconds_since_1970())
                && pulled.is_none_or(|pulled| !pulled.contains_key(&path))
            {
                touched.insert(path.clone());
            }
            listing.extend((state != State::Other).then_some((path, state)));
        }
        Ok(Self { tree, rules, listing, touched, read_at })
    }

    /// What must change in a workspace that has `found`.
    fn changes(&mut self, found: &Listing, record: &Record, is_mirror: bool) -> Result<Changes> {
        let differing = self.listing.iter().filter(|(path, state)| found.get(*path) != Some(state));
        let mut changes: Changes =
            differing.map(|(path, state)| (path.clone(), Some(state.clone()))).collect();
        let mut ignores = Ignores::nested(&self.rules);
        for (path, state) in found.iter().filter(|(path, _)| !self.listing.contains_key(*path)) {
            let is_replaced = |step| self.listing.get(step).is_some_and(State::is_leaf);
            // What either side ignores stays. In a mirror, any folder may hold some of that.
            if record.sent.contains_key(path)
                || steps(split(path).0).any(is_replaced)
                || !(is_mirror && state.is_folder())
                    && ignored_part(&mut self.tree, &mut ignores, path, state.is_folder())?
                        .is_none()
            {
                changes.insert(path.clone(), None);
            }
        }
        Ok(changes)
    }
}

/// What a sync of `folder` to a new sandbox would do.
pub fn plan_for_empty(folder: &Path) -> Result<Plan> {
    let (found, record) = (Listing::new(), Record::default());
    let changes = Local::read(folder, &record, &|| false)?.changes(&found, &record, false)?;
    Ok(describe(&changes, &found, &record))
}

impl Workspace<'_> {
    /// What [`sync`](Self::sync) would do. It changes nothing.
    pub fn plan(&self, folder: &Path) -> Result<Plan> {
        let (_lock, mut record) = self.open_record()?;
        let mut local = self.read_local(folder, &record)?;
        self.talk(Need::Visible(None), |client| {
            let found = survey_visible(client, &mut record, &local.rules, &local.listing, false)?;
            Ok(describe(&local.changes(&found, &record, client.is_mirror)?, &found, &record))
        })
    }

    /// Makes the workspace a copy of `folder`, apart from `.git` and what git ignores. `warn` hears
    /// of work that was never pulled, before that is overwritten.
    pub fn sync(&self, folder: &Path, warn: &mut dyn FnMut(Unpulled)) -> Result<Plan> {
        let (_lock, mut record) = self.open_record()?;
        let mut local = self.read_local(folder, &record)?;
        self.keep_contents(&mut record, &mut local)?;
        let is_as_sent = local.listing == record.sent && local.touched.is_empty();
        // A version 1 push must count these as tracked, so as to send or delete them if ignored.
        let tracked = local.listing.keys().chain(record.sent.keys()).cloned().collect();
        let rules = local.rules.get(&[][..]).cloned().unwrap_or_default().tracking(tracked);
        let plan = self.talk(Need::Visible(Some(rules)), |client| {
            let found =
                survey_visible(client, &mut record, &local.rules, &local.listing, is_as_sent)?;
            let changes = local.changes(&found, &record, client.is_mirror)?;
            let plan = describe(&changes, &found, &record);
            if !plan.unpulled.is_empty() {
                warn(self.save_unpulled(client, &plan, &found)?);
            }
            if record.folder != as_bytes(&local.tree.root) {
                record.pulled.clear();
                record.folder = as_bytes(&local.tree.root).into();
            }
            record.rules = local.rules.clone();
            record.pending = changes;
            if !record.pending.is_empty() {
                record.save(self.place)?;
            }
            self.apply(client, &mut local, &record.pending, &found)?;
            Ok(plan)
        })?;

        let is_synced = |path: &Vec<u8>| {
            local.listing.contains_key(path)
                || record.sent.contains_key(path)
                || record.pending.contains_key(path)
        };
        record.pulled.values_mut().for_each(|pulled| pulled.retain(|path, _| !is_synced(path)));
        record.hidden.retain(|path| local.listing.contains_key(path));
        record.pending.clear();
        record.synced_at = local.read_at;
        record.contents.clear_if_stale(self.place, &local.listing);
        // A file that was edited just before it was sent is not kept yet.
        let kept = self.keep_contents(&mut record, &mut local);
        record.sent = local.listing;
        record.save(self.place).and(kept).map(|()| plan)
    }

    fn read_local(&self, folder: &Path, record: &Record) -> Result<Local> {
        ForeignLinks::load(self.state)?.check_source(folder)?;
        Local::read(folder, record, &|| self.sandbox.is_stopped())
    }

    fn keep_contents(&self, record: &mut Record, local: &mut Local) -> Result<()> {
        match self.keeps_contents {
            true => record.contents.add(self.place, &mut local.tree, &local.listing),
            false => Ok(()),
        }
    }

    /// Copies the work that is about to be overwritten into the state folder, small files first.
    fn save_unpulled(&self, client: &mut Client, plan: &Plan, found: &Listing) -> Result<Unpulled> {
        let all = self.state.join("overwritten");
        stored::sweep(&all);
        let name = folder::random_name().map_err(|cause| Error::file("write", &all, cause))?;
        let mut tree = Tree::create(&all.join(name))?;
        let mut entries: Vec<_> =
            plan.unpulled.iter().filter_map(|path| found.get_key_value(as_bytes(path))).collect();
        entries.sort_by_key(|(_, state)| state.size());
        let mut room = MAX_SAVED_BYTES;
        entries.retain(|(path, state)| {
            !steps(path).any(|step| is_git(split(step).1))
                && room.checked_sub(state.size()).inspect(|left| room = *left).is_some()
        });
        let wanted = entries.into_iter().map(|(path, state)| (path.clone(), state.clone()));
        let saved = self.save_copies(client, &wanted.collect(), &mut tree)?;
        let unsaved = plan.unpulled.iter().filter(|path| !saved.contains_key(as_bytes(path)));
        Ok(Unpulled {
            paths: plan.unpulled.clone(),
            unsaved: unsaved.cloned().collect(),
            saved_in: tree.root,
        })
    }

    /// Sends the changes, and corrects the listing where a file changed since it was read.
    fn apply(
        &self,
        client: &mut Client,
        local: &mut Local,
        changes: &Changes,
        found: &Listing,
    ) -> Result<()> {
        // Times are kept only where nothing can have been built from other content. Elsewhere a
        // file that changes must look newer than all that is there, whatever its time is here.
        let keeps_time = found.is_empty() && !client.has_hidden;
        let has_content = |path: &[u8], state: &State| {
            state.content().is_some_and(|(_, hash)| hash != 0)
                && found.get(path).and_then(State::content) == state.content()
        };
        let puts = || changes.iter().filter_map(|(path, state)| Some((&path[..], state.as_ref()?)));
        let lacking = puts().filter(|(path, state)| !has_content(path, state));
        let report = &mut |step| self.sandbox.progress(step);
        let meter = &mut Meter::start(0, total_size(lacking.map(|(_, state)| state)), report);
        for (path, _) in changes.iter().rev().filter(|(_, state)| state.is_none()) {
            client.remove(path)?;
        }
        for (path, state) in puts() {
            match *state {
                State::File { mode, .. } if has_content(path, state) => client.touch(path, mode)?,
                _ => {
                    let sent = client.put(&mut local.tree, (path, state), keeps_time, meter)?;
                    set(&mut local.listing, path, sent);
                }
            }
        }
        for path in local.touched.iter().filter(|path| !changes.contains_key(*path)) {
            if let Some(&State::File { mode, .. }) = local.listing.get(path) {
                client.touch(path, mode)?;
            }
        }
        Ok(())
    }
}

fn describe(changes: &Changes, found: &Listing, record: &Record) -> Plan {
    let mut plan = Plan::default();
    for (path, wanted) in changes {
        let there = found.get(path).filter(|state| state.is_leaf());
        match (there, wanted.as_ref().is_some_and(State::is_leaf)) {
            (None, false) => {}
            (None, true) => plan.added.push(to_path(path)),
            (Some(_), true) => plan.updated.push(to_path(path)),
            (Some(_), false) => plan.deleted.push(to_path(path)),
        }
        if there.is_some_and(|state| !record.has_seen(path, state)) {
            plan.unpulled.push(to_path(path));
        }
    }
    plan
}
