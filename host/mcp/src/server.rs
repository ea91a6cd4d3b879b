//! The protocol's side of the tools: their list, progress, cancellation, and failures as results.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use host_sandbox::ErrorKind;
use host_sandbox::words::{Described, described, refusal};
use rmcp::handler::server::common::schema_for_type;
use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{from_value, json};

use crate::jobs::Jobs;
use crate::sandboxes::Sandboxes;
use crate::tool::{Call, Effect, Tool};
use crate::{arguments, commands, fetch, files, history, sharing, tree};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const INSTRUCTIONS: &str = "The sandbox starts on \
first use. If the user has given a project folder, the workspace begins as a copy of it: `diff` shows what you \
have changed there, and nothing reaches the user until you `pull` it, or `fetch` your commits. What the user \
changes meanwhile is synced before a command, unless that would undo your work; the result says which.";
const FOR_EARLIER: &str =
    " The sandbox may have work from before this session: look at `diff` first.";

type Caller = for<'a> fn(JsonObject, &'a Call) -> BoxFuture<'a, Result<String>>;

pub struct Server {
    tools: Vec<(model::Tool, Caller)>,
    sandboxes: Arc<Sandboxes>,
    jobs: Arc<Jobs>,
    instructions: String,
}

fn offer<T: Tool>() -> (model::Tool, Caller) {
    let mut schema = Arc::unwrap_or_clone(schema_for_type::<T>());
    schema.remove("title");
    let description =
        schema.remove("description").and_then(|it| Some(it.as_str()?.replace('\n', " ")));
    if T::WORKS_IN_A_SANDBOX {
        let meaning = "A name from `fork`; the main sandbox if left out.";
        schema.entry("properties").or_insert(json!({}))["sandbox"] =
            json!({ "description": meaning, "type": ["string", "null"] });
    }
    let marks = ToolAnnotations::new()
        .read_only(T::EFFECT == Effect::ReadOnly)
        .destructive(T::EFFECT == Effect::Destructive);
    let caller: Caller = |mut arguments, call| {
        Box::pin(async move {
            let hint = &format!("call {} again as its schema says", T::NAME);
            let invalid = |error: serde_json::Error| {
                // It quotes the value, which may be huge.
                refusal(format!("the arguments are not valid: {:.400}", error.to_string()), hint)
            };
            let named = T::WORKS_IN_A_SANDBOX.then(|| arguments.remove("sandbox")).flatten();
            if let Some(name) = from_value(named.unwrap_or_default()).map_err(invalid)? {
                _ = call.named.set(name);
            }
            from_value::<T>(arguments.into()).map_err(invalid)?.call(call).await
        })
    };
    (
        model::Tool::new(T::NAME, description.unwrap_or_default(), schema).with_annotations(marks),
        caller,
    )
}

impl Server {
    /// `confinement` begins the instructions. `earlier` is a line about the work that earlier sessions left.
    pub fn new(
        sandboxes: Arc<Sandboxes>,
        jobs: Arc<Jobs>,
        confinement: &str,
        earlier: Option<String>,
    ) -> Self {
        let tools = vec![
            offer::<commands::Run>(),
            offer::<commands::Start>(),
            offer::<commands::ReadOutput>(),
            offer::<commands::Stop>(),
            offer::<files::ReadFile>(),
            offer::<files::WriteFile>(),
            offer::<files::Edit>(),
            offer::<files::ListFiles>(),
            offer::<tree::Sync>(),
            offer::<tree::Diff>(),
            offer::<tree::Pull>(),
            offer::<fetch::Fetch>(),
            offer::<history::History>(),
            offer::<history::Undo>(),
            offer::<sharing::Expose>(),
            offer::<sharing::RestrictNetwork>(),
            offer::<sharing::Snapshot>(),
            offer::<sharing::Fork>(),
            offer::<sharing::Destroy>(),
        ];
        let may_be_used =
            sandboxes.bounds.request.name.is_some() || sandboxes.bounds.lent.is_some();
        let more = if may_be_used { FOR_EARLIER } else { "" };
        let earlier =
            earlier.map(|line| format!(" Tell the user that {line}.")).unwrap_or_default();
        let instructions = format!("{confinement} {INSTRUCTIONS}{more}{earlier}");
        Self { tools, sandboxes, jobs, instructions }
    }

    async fn failure(&self, error: anyhow::Error) -> String {
        let Described { message, mut hint, .. } = described(&error);
        if error
            .downcast_ref::<host_sandbox::Error>()
            .is_some_and(|it| it.kind == ErrorKind::LeaseLost)
        {
            let kept = self.sandboxes.forget_lost().await;
            let kept = String::from_iter(
                kept.iter().map(|it| format!(". The user should know that {it}")),
            );
            let way_on = match self.sandboxes.bounds.lent {
                Some(_) => "tell the user, who can start this server with another --lease",
                None => "the next call starts a new one unless the budget is spent",
            };
            hint = Some(format!("that sandbox is gone; if it was the main one, {way_on}{kept}"));
        }
        let hint = hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        message + &hint
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("host-harness", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.tools.iter().map(|(tool, _)| tool.clone()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some((tool, caller)) = self.tools.iter().find(|(tool, _)| tool.name == request.name)
        else {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:.80}", request.name),
                None,
            ));
        };
        let call = Call::new(self.sandboxes.clone(), self.jobs.clone());
        let given = arguments::as_meant(request.arguments.unwrap_or_default(), &tool.input_schema);
        let result = tokio::select! {
            result = caller(given, &call) => result,
            never = report_progress(&call, &context) => never,
            () = context.ct.cancelled() => {
                call.awaited.borrow().iter().for_each(|job| job.cancel());
                Err(anyhow::anyhow!("cancelled"))
            }
        };
        Ok(match result {
            Ok(text) => CallToolResult::success(call.content(&text)).into(),
            Err(error) => {
                let text = self.failure(error).await;
                CallToolResult::error(call.content(&text)).into()
            }
        })
    }
}

/// Progress is counted in seconds, with a command's latest line as its message.
async fn report_progress<Never>(call: &Call, context: &RequestContext<RoleServer>) -> Never {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut seconds = 0.0;
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        seconds += PROGRESS_EVERY.as_secs_f64();
        let line =
            call.awaited.borrow().as_ref().map(|job| job.progress.borrow().output.last_line());
        let message = line.filter(|line| !line.is_empty()).unwrap_or("working".into());
        _ = context
            .peer
            .notify_progress(
                ProgressNotificationParam::new(token.clone(), seconds).with_message(message),
            )
            .await;
    }
}
