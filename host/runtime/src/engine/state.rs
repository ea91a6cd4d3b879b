//! What one call's store holds, which is all the authority that the component has.

use std::sync::Arc;

use wasmtime::component::{Component, HasSelf, InstancePre, Linker, Resource, ResourceTable};
use wasmtime::{Engine, Store, StoreLimits, StoreLimitsBuilder, UpdateDeadline};
use wasmtime_wasi::cli::{WasiCli, WasiCliView};
use wasmtime_wasi::p2::bindings::{cli, random};
use wasmtime_wasi::random::{WasiRandom, WasiRandomView};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::p2::bindings::http::{
    self,
    types::{ErrorCode, FutureIncomingResponse, OutgoingRequest, RequestOptions},
};
use wasmtime_wasi_http::{WasiHttp, WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::bindings::{Severity, imports};
use crate::http::Gate;
use crate::observer::Observer;

/// The most memory that one call may have.
pub const MEMORY_BYTES: usize = 256 << 20;
/// The most entries in one of a component's tables.
const TABLE_ELEMENTS: usize = 10_000;
/// The most streams, requests and the like that a call may hold open.
const RESOURCES: usize = 1024;

pub struct State {
    pub table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    gate: Gate,
    limits: StoreLimits,
    observer: Arc<dyn Observer>,
}

impl State {
    /// A store with clocks and randomness, and no files, sockets, arguments or variables.
    pub fn store(engine: &Engine, gate: Gate, observer: Arc<dyn Observer>) -> Store<Self> {
        let wasi = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let limits = StoreLimitsBuilder::new()
            .memory_size(MEMORY_BYTES)
            .memories(1)
            .table_elements(TABLE_ELEMENTS)
            .tables(8)
            .trap_on_grow_failure(true)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(RESOURCES);
        let mut store = Store::new(
            engine,
            Self { table, wasi, http: WasiHttpCtx::new(), gate, limits, observer },
        );
        store.limiter(|state| &mut state.limits);
        store.set_epoch_deadline(1);
        // Tokio's own yield lets its timers and sockets have a turn too.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }

    /// wasmtime-wasi-http's own `handle`, which never frees the options that it is given. A long
    /// command makes enough requests to fill the table with them.
    fn send(
        &mut self,
        request: Resource<OutgoingRequest>,
        options: Option<Resource<RequestOptions>>,
    ) -> wasmtime::Result<Result<Resource<FutureIncomingResponse>, ErrorCode>> {
        let lent = options.as_ref().map(|options| Resource::new_borrow(options.rep()));
        let sent = http::outgoing_handler::Host::handle(&mut self.http(), request, lent);
        options.map(|options| self.table.delete(options)).transpose()?;
        sent.map(Ok).or_else(|error| error.downcast().map(Err))
    }
}

/// The same handle, between a resource's generated marker type and the type that the table holds
/// for it. The table checks the type at each use.
pub fn retyped<A: 'static, B: 'static>(handle: Resource<A>) -> Resource<B> {
    if handle.owned() {
        Resource::new_own(handle.rep())
    } else {
        Resource::new_borrow(handle.rep())
    }
}

/// Any of WASI is linked that a component imports; the store makes it inert. Files and sockets are
/// half of it, and ours has neither, so they are added only on demand.
pub fn link(component: &Component) -> wasmtime::Result<InstancePre<State>> {
    let with = |wasi: fn(&mut Linker<State>) -> wasmtime::Result<()>| {
        let mut linker = linker(component.engine())?;
        wasi(&mut linker)?;
        linker.instantiate_pre(component)
    };
    with(add_basic_wasi).or_else(|_| with(wasmtime_wasi::p2::add_to_linker_async))
}

/// What Rust's standard library imports whether it is used or not.
fn add_basic_wasi(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_proxy_interfaces_async(linker)?;
    random::insecure_seed::add_to_linker::<_, WasiRandom>(linker, State::random)?;
    cli::environment::add_to_linker::<_, WasiCli>(linker, State::cli)?;
    cli::exit::add_to_linker::<_, WasiCli>(linker, State::cli)?;
    cli::terminal_input::add_to_linker::<_, WasiCli>(linker, State::cli)?;
    cli::terminal_output::add_to_linker::<_, WasiCli>(linker, State::cli)?;
    cli::terminal_stdin::add_to_linker::<_, WasiCli>(linker, State::cli)?;
    cli::terminal_stdout::add_to_linker::<_, WasiCli>(linker, State::cli)?;
    cli::terminal_stderr::add_to_linker::<_, WasiCli>(linker, State::cli)
}

fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    http::types::add_to_linker::<_, WasiHttp>(&mut linker, &Default::default(), State::http)?;
    linker
        .instance("wasi:http/outgoing-handler@0.2.0")?
        .func_wrap("handle", |mut store, (request, options)| {
            Ok((store.data_mut().send(request, options)?,))
        })?;
    imports::log::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    imports::live::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    Ok(linker)
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.gate, table: &mut self.table, ctx: &mut self.http }
    }
}

impl imports::log::Host for State {
    fn write(&mut self, severity: Severity, message: String) -> wasmtime::Result<()> {
        self.observer.log(severity, &message);
        Ok(())
    }
}

impl imports::live::Host for State {}
