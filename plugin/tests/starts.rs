//! An acquire on a bridge whose sandboxes never start, on a virtual clock.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use async_trait::async_trait;
use bridge_wire::{BRIDGE_HEADER, PROTOCOL};
use plugin::call::Call;
use plugin::leases;
use plugin::platform::{Body, Method, NetError, Platform, Request, Response, Severity};
use plugin::wit::{LeaseRequest, types};
use serde_json::json;

/// How long a bridge holds a request before it says what it is waiting for.
const HOLD: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Stuck {
    code: &'static str,
    now: Cell<Duration>,
    draws: Cell<u64>,
    acquired: RefCell<Vec<String>>,
    withdrawn: RefCell<Vec<String>>,
}

struct Whole(Option<Vec<u8>>);

#[async_trait(?Send)]
impl Body for Whole {
    async fn next(&mut self) -> Result<Option<Vec<u8>>, NetError> {
        Ok(self.0.take())
    }
}

#[async_trait(?Send)]
impl Platform for Stuck {
    fn now(&self) -> Duration {
        self.now.get()
    }

    async fn sleep(&self, time: Duration) {
        self.now.set(self.now.get() + time);
    }

    fn random(&self) -> u64 {
        self.draws.replace(self.draws.get() + 1)
    }

    fn log(&self, _: Severity, _: &str) {}

    async fn send(&self, request: Request<'_>) -> Result<Response, NetError> {
        let (_, below) = request.path.split_once("/leases/").unwrap();
        let id = below.split('/').next().unwrap().to_owned();
        let (status, body) = if request.method == Method::Put {
            self.acquired.borrow_mut().push(id);
            self.sleep(HOLD).await;
            (503, json!({ "error": self.code, "message": "not yet" }))
        } else {
            assert!(request.path.ends_with("/withdraw"), "{}", request.path);
            self.withdrawn.borrow_mut().push(id);
            (200, json!({}))
        };
        let headers = vec![(BRIDGE_HEADER.to_owned(), PROTOCOL.to_string())];
        Ok(Response { status, headers, body: Box::new(Whole(Some(body.to_string().into()))) })
    }
}

/// How many ids an acquire tries before it fails. It must withdraw each of them.
fn ids_tried(code: &'static str, reuse: bool) -> usize {
    let bridge = Stuck { code, ..Stuck::default() };
    let config = json!({
        "bridgeBaseUrl": "http://localhost",
        "bridgeAuthToken": "token",
        "reuseLease": reuse,
        "keepAlive": reuse,
    });
    let given = types::Call {
        config: config.to_string(),
        environment_id: "environment".into(),
        budget_ms: 900_000,
        ..types::Call::default()
    };
    let call = Call::new(&bridge, given).unwrap();
    let request = LeaseRequest { run_id: "run".into(), ..LeaseRequest::default() };
    let error = futures_lite::future::block_on(leases::acquire(&call, &request, None)).unwrap_err();
    assert_eq!(error.code, code);
    let mut acquired = bridge.acquired.take();
    acquired.dedup();
    assert_eq!(acquired, bridge.withdrawn.take());
    acquired.len()
}

#[test]
fn a_start_that_hangs_is_withdrawn_and_tried_under_two_more_ids() {
    assert_eq!(ids_tried("starting", false), 3);
}

#[test]
fn a_lease_that_is_reusable_or_waits_for_a_script_keeps_its_id() {
    assert_eq!(ids_tried("starting", true), 1);
    assert_eq!(ids_tried("setting_up", false), 1);
    assert_eq!(ids_tried("installing", false), 1);
}
