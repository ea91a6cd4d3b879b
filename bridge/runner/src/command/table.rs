//! Which commands a runner remembers, and for how long. Time is an argument.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bridge_wire::command::CommandStatus;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::CommandId;

use super::ids::UsedIds;
use super::state::{Command, Streams};
use crate::output::LOG_BYTES;

const MOST_RUNNING: usize = 1024;
const MOST_FINISHED: usize = 4096;
const MOST_FINISHED_BYTES: usize = 64 << 20;
const FINISHED_FOR: Duration = Duration::from_secs(600);
const MOST_DETACHED: usize = 32;

/// The queues of finished commands. The first two are evicted in this order.
#[derive(Clone, Copy, PartialEq)]
enum Queue {
    /// Its exit record has been written to a client, which may yet have missed it.
    Delivered,
    Unread,
    Detached,
}

struct Entry {
    command: Arc<Command>,
    /// Where it is once it has finished, and the weight that it is counted with.
    place: Option<(Queue, u64, usize)>,
}

#[derive(Default)]
pub struct Table {
    entries: HashMap<CommandId, Entry>,
    /// In the order of finishing, with the time that each finished.
    queues: [BTreeMap<u64, (CommandId, Instant)>; 3],
    finishes: u64,
    running: usize,
    /// How many of those are services.
    services: usize,
    finished_bytes: usize,
    pub ids: UsedIds,
    last_ran: Option<Instant>,
}

impl Table {
    pub fn find(&self, id: &CommandId) -> Result<Arc<Command>, ErrorBody> {
        self.entries.get(id).map(|entry| entry.command.clone()).ok_or_else(|| self.ids.explain(id))
    }

    /// The command that already has this id, or none if a new one may start under it.
    pub fn admit(&self, id: &CommandId) -> Result<Option<Arc<Command>>, ErrorBody> {
        if let Some(known) = self.entries.get(id) {
            return Ok(Some(known.command.clone()));
        }
        self.ids.admit(id)?;
        if self.running >= MOST_RUNNING {
            let message = format!("the sandbox is running {MOST_RUNNING} commands, its limit");
            return Err(ErrorBody::new(ErrorCode::TooManyCommands, message)
                .with_hint("wait for some to finish, or cancel them"));
        }
        Ok(None)
    }

    pub fn insert(&mut self, command: Arc<Command>) {
        self.ids.start(&command.id);
        self.services += usize::from(command.is_service);
        self.entries.insert(command.id.clone(), Entry { command, place: None });
        self.running += 1;
    }

    pub fn finished(&mut self, id: &CommandId, now: Instant) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        self.running -= 1;
        self.services -= usize::from(entry.command.is_service);
        self.finishes += 1;
        self.last_ran = Some(now);
        entry.place = Some((Queue::Unread, self.finishes, 0));
        self.queues[Queue::Unread as usize].insert(self.finishes, (id.clone(), now));
        self.review(id, false);
        self.evict(now);
    }

    /// Notes that a finished command's log has changed, or that its exit record was `delivered`.
    pub fn review(&mut self, id: &CommandId, delivered: bool) {
        let Some(Entry { command, place: Some((queue, order, weight)) }) = self.entries.get_mut(id)
        else {
            return;
        };
        let Streams { output, widening, .. } = &mut *command.streams();
        if output.is_detached() || output.weight() <= LOG_BYTES {
            widening.end();
        }
        // What a wide log holds beyond the usual is bounded by their number, and evicts no other.
        let counted = output.weight().min(LOG_BYTES);
        let (new_queue, new_weight) = match (output.is_detached(), delivered) {
            (true, _) => (Queue::Detached, 0),
            (false, true) => (Queue::Delivered, counted),
            (false, false) => (*queue, counted),
        };
        let item = self.queues[*queue as usize].remove_entry(order);
        self.queues[new_queue as usize].extend(item);
        self.finished_bytes = self.finished_bytes - *weight + new_weight;
        *queue = new_queue;
        *weight = new_weight;
    }

    /// Forgets the finished commands that are past a bound.
    pub fn evict(&mut self, now: Instant) {
        while self.queues[Queue::Detached as usize].len() > MOST_DETACHED {
            self.forget_oldest(Queue::Detached);
        }
        for queue in [Queue::Delivered, Queue::Unread] {
            while let Some((_, (_, finished))) = self.queues[queue as usize].first_key_value()
                && (self.is_crowded() || now.duration_since(*finished) >= FINISHED_FOR)
            {
                self.forget_oldest(queue);
            }
        }
    }

    fn is_crowded(&self) -> bool {
        let [delivered, unread, _] = &self.queues;
        delivered.len() + unread.len() > MOST_FINISHED || self.finished_bytes > MOST_FINISHED_BYTES
    }

    fn forget_oldest(&mut self, queue: Queue) {
        let oldest = self.queues[queue as usize].pop_first();
        let entry = oldest.and_then(|(_, (id, _))| self.entries.remove(&id));
        self.finished_bytes -= entry.and_then(|entry| entry.place).map_or(0, |(.., weight)| weight);
    }

    /// When a command last ran, which is `now` while one that is no service does.
    pub fn last_ran(&self, now: Instant) -> Option<Instant> {
        if self.running > self.services { Some(now) } else { self.last_ran }
    }

    /// The commands that are running, or have a starter that is still collecting their output.
    pub fn busy(&self, now: Instant) -> impl Iterator<Item = &Arc<Command>> {
        let busy = self.entries.values().filter(move |Entry { command, place }| {
            let streams = command.streams();
            match place {
                None => true,
                Some((Queue::Detached, ..)) => false,
                // An exit record counts as delivered while it is still in the connection's buffers.
                Some((Queue::Delivered, ..)) if !streams.output.is_worth_trimming() => false,
                Some(_) => streams.starter.is_there(now),
            }
        });
        busy.map(|entry| &entry.command)
    }

    /// The running commands and the finished detached ones, oldest first.
    pub fn list(&self) -> Vec<CommandStatus> {
        let shown = |entry: &&Entry| entry.place.is_none_or(|(queue, ..)| queue == Queue::Detached);
        let mut entries: Vec<_> = self.entries.values().filter(shown).collect();
        entries.sort_by_key(|entry| entry.command.started);
        entries.iter().map(|entry| entry.command.status()).collect()
    }
}

#[cfg(test)]
mod tests {
    use bridge_wire::command::Start;
    use bridge_wire::frame::Stream;

    use super::*;

    fn id(number: usize) -> CommandId {
        number.to_string().parse().unwrap()
    }

    fn begin(table: &mut Table, number: usize, detached: bool) -> Arc<Command> {
        assert!(table.admit(&id(number)).unwrap().is_none());
        let command = Command::new(id(number), &mut Start { detached, ..Start::default() });
        table.insert(command.clone());
        command
    }

    fn refusal(table: &Table, number: usize) -> Option<ErrorCode> {
        table.admit(&id(number)).err().map(|error| error.error)
    }

    #[test]
    fn a_long_run_keeps_few_records_and_never_runs_an_id_again() {
        let mut table = Table::default();
        let now = Instant::now();
        for number in 0..50_000 {
            begin(&mut table, number, false);
            table.finished(&id(number), now);
            table.review(&id(number), number != 7);
        }
        assert_eq!(table.entries.len(), MOST_FINISHED);
        assert!(table.find(&id(7)).is_ok(), "an unread record outlasts delivered ones");
        assert_eq!(refusal(&table, 8), Some(ErrorCode::CommandExpired));
        table.evict(now + FINISHED_FOR);
        assert!(table.entries.is_empty());
        assert_eq!(refusal(&table, 7), Some(ErrorCode::CommandExpired));
    }

    #[test]
    fn kept_output_is_bounded_and_counted_exactly() {
        let mut table = Table::default();
        let now = Instant::now();
        let mut rng = fastrand::Rng::with_seed(1);
        let block = bytes::Bytes::from(vec![0; 8 << 20]);
        for number in 0..500 {
            let command = begin(&mut table, number, rng.u8(..4) == 0);
            command
                .streams()
                .output
                .append(Stream::Stdout, block.slice(..rng.usize(..block.len())));
            table.finished(&id(number), now);
            let other = id(rng.usize(number.saturating_sub(9)..=number));
            if let Ok(command) = table.find(&other) {
                command.streams().output.acknowledge(rng.u64(..4 << 20));
                table.review(&other, rng.bool());
            }
            let logs = table.entries.values().map(|entry| entry.command.streams());
            let kept: usize =
                logs.filter(|it| !it.output.is_detached()).map(|it| it.output.weight()).sum();
            assert!(kept == table.finished_bytes && kept <= MOST_FINISHED_BYTES);
        }
        table.evict(now + FINISHED_FOR * 100);
        assert_eq!((table.list().len(), table.entries.len()), (MOST_DETACHED, MOST_DETACHED));
    }

    #[test]
    fn two_wide_logs_that_wait_for_their_readers_are_not_evicted_by_other_commands() {
        let mut table = Table::default();
        let now = Instant::now();
        for number in 0..3 {
            let size = if number < 2 { bridge_wire::command::WIDE_BUFFER_BYTES } else { 1 };
            let command = begin(&mut table, number, false);
            command.streams().output.append(Stream::Stdout, vec![0; size].into());
            table.finished(&id(number), now);
        }
        assert!(table.find(&id(0)).is_ok());
    }

    #[test]
    fn at_the_limit_a_new_command_is_refused_and_a_known_one_is_found() {
        let mut table = Table::default();
        (0..MOST_RUNNING).for_each(|number| drop(begin(&mut table, number, false)));
        assert_eq!(refusal(&table, MOST_RUNNING), Some(ErrorCode::TooManyCommands));
        assert!(table.admit(&id(0)).unwrap().is_some());
        table.finished(&id(0), Instant::now());
        assert_eq!(refusal(&table, MOST_RUNNING), None);
    }
}
