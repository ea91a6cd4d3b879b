//! How a run gets a lease, and goes on holding it.

use bridge_wire::error::ErrorBody;
use bridge_wire::lease::{Acquire, EndReason, Lease, Resume};

use super::{Awaited, Halt, Machine, Plan, Progress, Sandbox, Waiter};
use crate::addresses;
use crate::effects::Origin;
use crate::endpoint::Endpoint;
use crate::holders::MOST_HOLDERS;
use crate::record::{Blueprint, Record, State, Terms};
use crate::request::Target;
use crate::response::Dialect;
use crate::snapshot::Base;
use crate::tasks::Work;
use crate::vault::Vault;

impl Machine {
    pub(super) fn acquire(&mut self, waiter: &mut Waiter, acquire: &Acquire) -> Progress<Lease> {
        let now = self.now;
        let limits = self.policy.limits.clone()?;
        let is_ending = self.state() == Some(State::Ending);
        if let Some(failure) = &waiter.failure {
            // A failure is told once it has been cleaned up.
            return Err(if is_ending { Halt::Wait } else { failure.clone().into() });
        }
        if self.ledger.ended.contains(&acquire.generation) {
            return Err(self.ledger.lost(&self.id, Some(&acquire.generation)).into());
        }
        self.policy.check(&acquire.spec)?;
        if let Some(at) = acquire.keeping.expires_at.filter(|at| *at <= now) {
            return Err(ErrorBody::invalid(format!("expiresAt is {} ms in the past", now - at))
                .with_hint("ask for a later expiry, and check both machines' clocks")
                .into());
        }
        let Some(lease) = self.ledger.lease.as_mut().filter(|lease| lease.is_open()) else {
            if !is_ending {
                let base = self.find_base(waiter.work, acquire)?;
                self.plan(acquire, Record::new(acquire, waiter.names_holder(), limits, now), base)?;
            }
            waiter.awaits = (!is_ending).then_some(Awaited::Start);
            return Err(Halt::Wait);
        };
        let is_creator = lease.generation == acquire.generation;
        if !(is_creator || lease.reusable && acquire.keeping.reusable) {
            let problem =
                format!("lease {} is in use, and it or this acquire is not reusable", self.id);
            return Err(ErrorBody::invalid(problem)
                .with_hint("choose another id, or destroy that lease")
                .into());
        }
        let is_alike =
            is_creator || lease.blueprint.serves(Blueprint::of(acquire, &lease.generation));
        waiter.awaits = waiter.awaits.filter(|_| is_alike);
        if lease.state == State::Starting {
            waiter.awaits = is_alike.then_some(Awaited::Start);
            return Err(Halt::Wait);
        }
        if let Some(holder) = is_creator.then_some(0).or(lease.holders.made_by(&acquire.generation))
        {
            return self.repeat(waiter.work, holder);
        }
        let budgets_differ =
            lease.meter.budget_nano_usd().is_some() != acquire.keeping.budget_nano_usd.is_some();
        if is_alike && budgets_differ && lease.holders.has_other_than(None) {
            let why = "another run is at work there, and only one of the two has a budget";
            return Err(self.busy(why).with_hint("wait for that run, or choose another id").into());
        }
        if is_alike {
            return self.join(waiter, acquire);
        }
        if lease.holders.holds().next().is_some() {
            let why = "another run holds its sandbox, which is of another kind";
            return Err(self.busy(why).with_hint("wait for that run, or choose another id").into());
        }
        if lease.unfetched_by.is_some() {
            let why = "its sandbox is of another kind, and has work that was never fetched";
            let hint = "fetch that with `host-harness recover`, and then destroy the lease";
            return Err(self.busy(why).with_hint(hint).into());
        }
        if lease.name.is_some() && lease.saves_files() {
            let why = "its sandbox is of another kind, and a new one would lose its files";
            let hint = "choose another name, or destroy that lease first";
            return Err(self.busy(why).with_hint(hint).into());
        }
        self.end(EndReason::Destroyed, Some("a run asked for another kind of sandbox".into()));
        Err(Halt::Wait)
    }

    /// Records a lease. Its sandbox is started only once that is saved.
    fn plan(&mut self, acquire: &Acquire, mut lease: Record, base: Option<Base>) -> Progress<()> {
        let rates = self.policy.rates(&lease.blueprint.instance_type);
        lease.meter.begin_run(&acquire.generation, acquire.keeping.budget_nano_usd, true, rates);
        let origin = base.map(|Base { key, files, image }| {
            lease.inherited_image = image;
            lease.start_from(&files, &self.policy);
            Origin::Snapshot { key, handle: files.handle }
        });
        let before = self.ledger.lease.replace(lease).map(Box::new);
        self.vault = Vault { env: acquire.spec.env.clone(), ..Vault::default() };
        self.take_secrets_and_previews(acquire)?;
        let plan = match acquire.spec.fork_of.clone() {
            Some(source) => Plan::Fork(source),
            None => Plan::Launch(self.launch_from(origin)?),
        };
        self.sandbox = Sandbox::Planned { plan, before };
        self.tasks.forget_sandbox();
        self.save_error = None;
        self.begin_history();
        self.info("acquired", format!("{} acquired it", run_of(0, &acquire.owner.run_id)));
        Ok(())
    }

    fn take_secrets_and_previews(&mut self, acquire: &Acquire) -> Progress<()> {
        self.vault.add_secrets(&acquire.spec.secrets);
        acquire.previews.iter().try_for_each(|expose| self.open_preview(expose, true))
    }

    /// Hands a reusable lease to one more run, on that run's terms.
    fn join(&mut self, waiter: &mut Waiter, acquire: &Acquire) -> Progress<Lease> {
        let now = self.now;
        self.check_room()?;
        self.begin_joined_run(acquire)?;
        // The request names the generation that it proposed, which is not the one to wake.
        waiter.request.target.generation = None;
        self.awake(waiter)?;
        let remote_cwd = self.make_directory(waiter.work, &acquire.cwd)?;
        self.take_secrets_and_previews(acquire)?;
        let lease = self.lease()?;
        let run_id = &acquire.owner.run_id;
        lease.terms = Terms::of(acquire, remote_cwd).after(&lease.terms);
        lease.has_history = acquire.keeping.has_history;
        let hold = acquire.keeping.held.then(|| lease.hold_from(now));
        let key = Some(&acquire.generation);
        let holder = lease.holders.add(key, run_id.clone(), hold, waiter.names_holder());
        self.info("joined", format!("{} joined it", run_of(holder, run_id)));
        self.repeat(waiter.work, holder)
    }

    pub(super) fn resume(&mut self, waiter: &mut Waiter, resume: &Resume) -> Progress<Lease> {
        let target = &waiter.request.target.clone();
        let now = self.now;
        let key = resume.key.as_ref();
        let lease = self.open(target)?;
        if let Some(holder) = key.and_then(|key| lease.holders.made_by(key)) {
            return self.repeat(waiter.work, holder);
        }
        self.running(target)?;
        if key.is_some() || resume.budget_nano_usd.is_some() {
            let purpose = format!("resume at {}", waiter.arrived_at);
            let run =
                key.cloned().unwrap_or(addresses::derived(&purpose, &self.lease()?.generation));
            self.begin_resumed_run(&run, resume.budget_nano_usd, target.holder)?;
        }
        self.awake(waiter)?;
        self.status(waiter.work)?;
        let lease = self.check_room()?;
        let before = lease.holders.hand_over(target.holder);
        let (run_id, inherited) = before.map(|it| (it.run_id, it.held_until)).unwrap_or_default();
        let hold = resume.held.then(|| lease.hold_from(now)).or(inherited);
        let holder = lease.holders.add(key, run_id, hold, target.holder.is_some());
        lease.previews.renew_standing(now);
        self.info("resumed", format!("holder {holder} resumed it"));
        self.view(Some(holder))
    }

    /// An acquire or a resume that has had its effect finishes what follows from it, and is a sign of life.
    fn repeat(&mut self, work: Work, holder: u64) -> Progress<Lease> {
        let now = self.now;
        self.point_previews(work)?;
        if self.lease()?.sleep.is_awake() {
            self.prepare_runner(work)?;
        }
        let lease = self.lease()?;
        lease.touch(now);
        lease.holders.renew(Some(holder), lease.hold_from(now));
        self.changed = true;
        self.view(Some(holder))
    }

    pub(super) fn renew(&mut self, target: &Target) -> Progress<Lease> {
        let now = self.now;
        let lease = self.open(target)?;
        lease.last_heard_at = lease.last_heard_at.max(now);
        let holder = target.holder.map(|holder| lease.holders.successor(holder));
        holder.map(|holder| lease.holders.claim(holder));
        lease.holders.renew(holder, lease.hold_from(now));
        lease.previews.renew_standing(now);
        self.changed = true;
        self.view(holder)
    }

    fn check_room(&mut self) -> Progress<&mut Record> {
        // A stop that was decided before a run came may end that run's commands too.
        if self.tasks.awaits_call(Endpoint::STOP) {
            return Err(Halt::Wait);
        }
        if self.lease()?.holders.is_full() {
            let why = format!("{MOST_HOLDERS} runs hold it, which is the limit");
            return Err(self.busy(&why).into());
        }
        self.lease()
    }
}

impl Waiter {
    fn names_holder(&self) -> bool {
        self.request.dialect == Dialect::Current
    }
}

fn run_of(holder: u64, run_id: &Option<String>) -> String {
    match run_id {
        Some(run) => format!("holder {holder} (run {run:?})"),
        None => format!("holder {holder}"),
    }
}
