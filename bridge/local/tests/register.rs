//! The lease register's rules, with time as a number.

use std::collections::{BTreeMap, HashSet};

use bridge_local::register::{Acquired, EndReason, Register, TRUST_MS};
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{Acquire, LeaseState, Limits};

const LIMITS: Limits =
    Limits { max_leases: 2, max_idle_ms: 1_000, hold_ms: 300, max_lifetime_ms: None };

fn id(number: usize) -> LeaseId {
    format!("lease-{number:05}").parse().unwrap()
}

fn wish(generation: u8) -> Acquire {
    Acquire {
        generation: Generation::from_random([generation; 16]),
        owner: Default::default(),
        cwd: "/workspace".into(),
        reusable: false,
        held: false,
        keep_alive: false,
        sleep_after_ms: 500,
        expires_at: None,
        instance_type: None,
        internet: true,
        spec: Default::default(),
        name: None,
        spare_holders: false,
    }
}

fn run(register: &mut Register, id: &LeaseId, wish: &Acquire, now: u64) {
    assert_eq!(register.acquire(id, wish, now), Ok(Acquired::Start));
    register.started(id, &wish.generation, wish.cwd.clone(), now);
}

#[test]
fn a_lease_ends_at_the_earliest_of_its_deadlines() {
    for (wish, at, reason) in [
        (wish(1), 500, EndReason::Idle),
        (Acquire { sleep_after_ms: u64::MAX, ..wish(1) }, 1_000, EndReason::Idle),
        (Acquire { keep_alive: true, ..wish(1) }, 1_000, EndReason::Idle),
        (Acquire { keep_alive: true, held: true, ..wish(1) }, 300, EndReason::Abandoned),
        (Acquire { held: true, expires_at: Some(200), ..wish(1) }, 200, EndReason::Expired),
    ] {
        let mut register = Register::new(LIMITS, []);
        run(&mut register, &id(0), &wish, 0);
        for (now, expected) in [(at - 1, None), (at, Some(reason))] {
            register.expire(&id(0), now);
            assert_eq!(register.get(&id(0)).unwrap().end_reason, expected);
        }
    }
}

#[test]
fn a_runner_that_claims_to_be_busy_is_believed_for_a_day() {
    let (mut register, wish) = (Register::new(LIMITS, []), wish(1));
    run(&mut register, &id(0), &wish, 0);
    for (now, open) in [(TRUST_MS, true), (TRUST_MS + 500, false)] {
        register.runner_idle(&id(0), &wish.generation, 0, now);
        register.expire(&id(0), now);
        assert_eq!(register.get(&id(0)).unwrap().is_open(), open);
    }
}

#[test]
fn ended_leases_are_listed_and_remembered_within_bounds() {
    let (mut register, wish) = (Register::new(LIMITS, []), wish(1));
    for number in 0..1_100 {
        run(&mut register, &id(number), &wish, number as u64);
        register.destroy(&id(number), &wish.generation, number as u64);
        register.ended(&id(number), &wish.generation, number as u64);
    }
    assert_eq!(register.list(None, false).count(), 0);
    assert!(register.list(None, true).map(|(id, _)| id.clone()).eq((100..1_100).map(id)));
    assert_eq!(register.acquire(&id(0), &wish, 2_000).unwrap_err().error, ErrorCode::LeaseLost);
    register.forget_old(24 * 3_600_000 + 1_098);
    assert_eq!(register.list(None, true).count(), 1);
}

#[test]
fn no_schedule_revives_a_generation_doubles_a_sandbox_or_goes_unsaved() {
    for seed in 0..1_500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut register, mut now) = (Register::new(LIMITS, []), 0);
        let (mut sandboxes, mut dead, mut disk) =
            (BTreeMap::new(), HashSet::new(), BTreeMap::new());
        for _ in 0..120 {
            now += rng.u64(..60);
            let (reusable, held, internet) = (rng.bool(), rng.bool(), rng.u8(..6) > 0);
            let (id, wish) =
                (id(rng.usize(..3)), Acquire { reusable, held, internet, ..wish(rng.u8(..8)) });
            let generation = &wish.generation;
            let current = register.get(&id).cloned();
            match (rng.u8(..9), &current) {
                (0..=2, _) => match register.acquire(&id, &wish, now) {
                    Ok(Acquired::Start) => {
                        assert!(sandboxes.insert(id, generation.clone()).is_none(), "seed {seed}")
                    }
                    Ok(Acquired::Join(live)) => {
                        assert!(
                            reusable
                                && current.is_some_and(|it| it.reusable && it.internet == internet)
                        );
                        register.join(&id, &live, &wish, wish.cwd.clone(), now).unwrap();
                    }
                    Ok(Acquired::Ready(lease)) => assert_eq!(lease.generation, *generation),
                    Ok(Acquired::Wait) | Err(_) => {}
                },
                (3, _) => {
                    register.destroy(&id, generation, now);
                    let other = current.as_ref().filter(|it| it.generation != *generation);
                    assert!(other.is_none() || register.get(&id) == other, "seed {seed}");
                    dead.insert((id, generation.clone()));
                }
                (4, Some(lease)) if rng.u8(..5) == 0 => {
                    register.end(&id, &lease.generation, EndReason::Failed, now)
                }
                (4 | 5, Some(lease)) => {
                    register.started(&id, &lease.generation, wish.cwd.clone(), now)
                }
                (6, Some(lease)) if lease.state == LeaseState::Ending => {
                    sandboxes.remove(&id);
                    register.ended(&id, &lease.generation, now);
                }
                (7, _) => _ = register.renew(&id, generation, now),
                _ => register.expire(&id, now),
            }
            for id in register.take_changed() {
                disk.insert(id.clone(), register.entry(&id).unwrap().clone());
            }
            assert!(
                register.live().map(|(id, it)| (id, &it.generation)).eq(&sandboxes),
                "seed {seed}"
            );
            assert!(sandboxes.len() <= 2, "seed {seed}");
            for (id, lease) in register.live() {
                assert_eq!(disk[id], *register.entry(id).unwrap(), "seed {seed}");
                let key = (id.clone(), lease.generation.clone());
                assert!(!(lease.is_open() && dead.contains(&key)), "seed {seed}");
                dead.extend(lease.end_reason.filter(|it| *it != EndReason::Failed).map(|_| key));
            }
        }
    }
}
