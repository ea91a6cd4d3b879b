//! The host's end of a command: input and controls that come at set times, and a slow reader.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::pending;
use std::rc::Rc;

use async_trait::async_trait;
use bridge_wire::command::Control;
use bridge_wire::frame::Stream;
use plugin::platform::{Console, Input};

use crate::world::{World, sleep};

pub struct Scripted {
    world: Rc<World>,
    pub input: RefCell<VecDeque<(u64, Input)>>,
    pub controls: RefCell<VecDeque<(u64, Control)>>,
    /// By offset; none for a byte that was reported as a gap.
    pub shown: RefCell<Vec<Option<(Stream, u8)>>>,
    pub has_started: Cell<bool>,
}

impl Scripted {
    pub fn new(world: &Rc<World>) -> Self {
        Self {
            world: world.clone(),
            input: RefCell::default(),
            controls: RefCell::default(),
            shown: RefCell::default(),
            has_started: Cell::new(false),
        }
    }

    async fn wait_for<T>(&self, queue: &RefCell<VecDeque<(u64, T)>>) {
        let next = queue.borrow().front().map(|(at, _)| *at);
        match next {
            Some(at) => sleep(at.saturating_sub(self.world.now())).await,
            None => pending().await,
        }
    }
}

#[async_trait(?Send)]
impl Console for Scripted {
    fn read(&self, most: usize) -> Input {
        let mut input = self.input.borrow_mut();
        match input.front_mut() {
            None => Input::End,
            Some((at, _)) if *at > self.world.now() => Input::Idle,
            Some((_, Input::Data(bytes))) if bytes.len() > most => {
                Input::Data(bytes.drain(..most).collect())
            }
            Some(_) => input.pop_front().unwrap().1,
        }
    }

    async fn readable(&self) {
        self.wait_for(&self.input).await;
    }

    async fn write(&self, stream: Stream, bytes: &[u8]) {
        if self.world.one_in(20) {
            let stall = self.world.pick(..if self.world.one_in(30) { 100_000 } else { 100 });
            self.world.stalled.set(self.world.stalled.get() + stall);
            sleep(stall).await;
        }
        self.shown.borrow_mut().extend(bytes.iter().map(|byte| Some((stream, *byte))));
    }

    async fn next_control(&self) -> Control {
        self.wait_for(&self.controls).await;
        self.controls.borrow_mut().pop_front().unwrap().1
    }

    fn started(&self) {
        self.has_started.set(true);
    }

    fn gap(&self, bytes: u64) {
        self.world.reach("gap");
        self.shown.borrow_mut().extend((0..bytes).map(|_| None));
    }
}
