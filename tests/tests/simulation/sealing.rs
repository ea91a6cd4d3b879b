//! A runner's routes for the saving and restoring of its files.

use bridge_wire::error::ErrorCode;
use bridge_wire::runner::{Mark, Prepare, Seal, Stops, Unseal};
use serde_json::{Value, json};

use crate::messages::{Answer, refusal};
use crate::runner::Sandbox;
use crate::world::World;

impl Sandbox {
    pub fn prepare(&self, Prepare { generation, .. }: Prepare) -> Value {
        let files = self.files.borrow();
        let own = files.used_ids.iter().filter(|(sealer, _)| *sealer == generation);
        self.spent.borrow_mut().extend(own.flat_map(|(_, ids)| ids.clone()));
        json!({ "marks": files.marks })
    }

    pub fn mark(&self, Mark { mark }: Mark) -> Value {
        self.files.borrow_mut().marks.push(mark);
        json!({})
    }

    pub fn seal(&self, world: &World, seal: Seal) -> Answer<Value> {
        if seal.number <= self.unsealed.get() {
            return Err(refusal(ErrorCode::InvalidRequest));
        }
        if self.is_busy() && seal.stops != Stops::Everything {
            world.reach("too busy to sleep");
            return Err(refusal(ErrorCode::LeaseBusy));
        }
        self.sealed.set(self.sealed.get().max(seal.number));
        let commands = self.commands.borrow();
        commands.values().for_each(|command| command.is_cancelled.set(true));
        let ids = commands.keys().chain(&*self.spent.borrow()).cloned().collect();
        self.files.borrow_mut().used_ids = Some((seal.generation, ids));
        self.changed.notify_waiters();
        Ok(self.mark(Mark { mark: seal.mark }))
    }

    pub fn unseal(&self, Unseal { number }: Unseal) -> Value {
        self.unsealed.set(self.unsealed.get().max(number));
        json!({})
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed.get() > self.unsealed.get()
    }

    /// The script takes 20 s.
    pub fn set_up(&self, world: &World) -> Value {
        if self.setup_ends_at.get().is_none() {
            self.setup_ends_at.set(Some(world.now() + 20_000));
            world.setups.set(world.setups.get() + 1);
        }
        let is_over = self.setup_ends_at.get() <= Some(world.now());
        self.files.borrow_mut().is_set_up = is_over;
        let exit = json!({ "exitCode": 0, "timedOut": false, "outputBytes": 0, "durationMs": 0 });
        json!({ "exit": is_over.then_some(exit), "tail": "" })
    }
}
