//! One command on a lease, in bad weather.

use std::rc::Rc;

use bridge_wire::command::Control;
use bridge_wire::frame::Stream;
use plugin::error::{Error, Kind};
use plugin::platform::Input;
use plugin::wit::{LeaseRequest, Status};
use plugin::{commands, runs};
use serde_json::json;

use crate::console::Scripted;
use crate::network::{LONGEST_DELAY, Network};
use crate::program::{Program, Step, Truth};
use crate::weather::Weather;
use crate::world::{World, sleep};

pub const OUTCOMES: &[&str] = &[
    "exited",
    "timed out",
    "detached",
    "cancelled",
    "lost",
    "unknown",
    "not reached",
    "stdin failed",
    "stdin read to its end",
    "input overtook other input",
    "log full",
    "gap",
    "restart",
    "exit record dropped",
];

/// What the harness adds to a command's timeout.
const GRACE: u64 = 26_000;

pub async fn scenario(world: &Rc<World>) {
    let config = json!({
        "bridgeBaseUrl": "http://localhost",
        "bridgeAuthToken": "token",
        "bridgeRequestTimeoutMs": world.one_of(&[1_000, 5_000, 30_000]),
        "sleepAfter": "10m",
    });
    let weather = world.weather.get();
    let network = Network::new(world);
    world.weather.set(Weather { calm_at: 0, ..weather });
    let request = LeaseRequest { run_id: "run".into(), ..LeaseRequest::default() };
    let grant =
        network.call(&config, 300_000, async |call| runs::acquire(call, &request).await).await;
    let lease = grant.unwrap().lease;
    world.weather.set(Weather { calm_at: world.now() + weather.calm_at, ..weather });
    world.spawn(crate::weather::restart_bridge_now_and_then(world.clone()));

    let sandbox = world.sandboxes.borrow().values().next().unwrap().clone();
    if world.one_in(10) {
        let sandbox = sandbox.clone();
        let delay = world.pick(..5_000);
        let has_stopped = world.one_in(2);
        world.spawn(async move {
            sleep(delay).await;
            sandbox.wipe(has_stopped);
        });
    }
    let console = Scripted::new(world);
    let is_detached = world.one_in(6);
    let stdin = if is_detached { Vec::new() } else { script(world, &console) };
    let timeout = world.one_of(&[5_000, 60_000, 400_000]);
    let (program, command) = Program::install(world, steps(world), timeout);
    let planned_controls = console.controls.borrow().len();
    let may_skip =
        is_detached || console.controls.borrow().iter().any(|it| it.1 == Control::Detach);
    let result = network
        .call(&config, timeout + GRACE, async |call| {
            if !is_detached {
                return commands::execute(call, &lease, command, &console).await;
            }
            commands::start(call, &lease, "job", command).await?;
            commands::attach(call, &lease, "job", 0, &console).await
        })
        .await;
    world.trace(format_args!("{result:?}"));

    match &result {
        Ok(Status::Detached) => world.reach("detached"),
        Ok(status) => {
            let truth = program.truth.borrow();
            world.reach(if *status == Status::TimedOut { "timed out" } else { "exited" });
            assert_eq!(Some(status), truth.status.as_ref(), "the status is false");
            assert_eq!(console.shown.borrow().len(), truth.written.len(), "output is missing");
        }
        Err(error) if error.kind == Kind::LeaseLost => {
            world.reach("lost");
            assert!(sandbox.is_wiped.get(), "a live lease was called lost");
        }
        Err(error) if error.code == "cancelled" => world.reach("cancelled"),
        Err(error) if error.code == "stdin_failed" => world.reach("stdin failed"),
        Err(error) => assert!(network.excuses_failure(), "it gave up without cause: {error}"),
    }

    sleep(LONGEST_DELAY + 1_000).await;
    let truth = program.truth.borrow();
    assert!(truth.runs <= 1, "it ran twice");
    assert!(truth.signals as usize <= planned_controls, "a signal came twice");
    assert!(stdin.starts_with(&truth.read), "stdin was changed");
    if truth.read_to_end {
        world.reach("stdin read to its end");
        assert!(truth.read == stdin && !is_broken(&result), "stdin ended early");
    }
    for (offset, byte) in console.shown.borrow().iter().enumerate() {
        let is_right = byte.map_or(may_skip, |byte| truth.written.get(offset) == Some(&byte));
        assert!(is_right, "output is wrong at byte {offset}");
    }
    if let Some(error) = result.err().filter(|_| !is_detached) {
        check_honesty(world, &error, &truth, &console);
    }
}

fn is_broken(result: &Result<Status, Error>) -> bool {
    result.as_ref().is_err_and(|error| error.code == "stdin_failed")
}

/// An error may only say that nothing ran if nothing did, or ever will.
fn check_honesty(world: &World, error: &Error, truth: &Truth, console: &Scripted) {
    match error.kind {
        Kind::OutcomeUnknown => world.reach("unknown"),
        Kind::LeaseLost => {}
        _ if error.code == "stdin_failed" => {}
        _ => {
            if error.code != "cancelled" {
                world.reach("not reached");
            }
            assert!(truth.runs == 0 && !console.has_started.get(), "it ran, and yet: {error}");
        }
    }
}

fn steps(world: &World) -> Vec<Step> {
    let step = |_| match world.pick(..10) {
        0 => Step::Sleep(world.pick(..40_000)),
        1 | 2 => Step::Sleep(world.pick(..500)),
        3 | 4 => Step::Echo,
        _ => Step::Write(world.one_of(&[Stream::Stdout, Stream::Stderr]), world.bytes(..1_000)),
    };
    (0..world.pick(..7)).map(step).collect()
}

/// Gives the console its input and controls, and returns the input.
fn script(world: &World, console: &Scripted) -> Vec<u8> {
    let mut at = world.now();
    let mut all = Vec::new();
    for _ in 0..world.pick(..5) {
        let bytes = world.bytes(1..900);
        all.extend(&bytes);
        at += world.one_of(&[0, 0, 50, 2_000]);
        console.input.borrow_mut().push_back((at, Input::Data(bytes)));
    }
    let last = if world.one_in(20) { Input::Broken } else { Input::End };
    console.input.borrow_mut().push_back((at + world.one_of(&[0, 300]), last));
    at = world.now();
    while world.one_in(4) {
        at += world.pick(..world.one_of(&[50, 3_000]));
        let control = match world.pick(..4) {
            0 => Control::Cancel,
            1 => Control::Detach,
            _ => Control::Signal { signal: "SIGUSR1".into() },
        };
        console.controls.borrow_mut().push_back((at, control));
    }
    all
}
