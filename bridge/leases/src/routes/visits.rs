//! Requests from a browser for a preview, and from a host for a lease's ingress. They need no token of
//! the bridge's, and reach none of its routes.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::ingress::{self, Pass};
use bridge_wire::preview;
use serde::Serialize;

use crate::addresses;
use crate::request::{Action, Request};
use crate::response::Response;

pub type Headers = Vec<(String, String)>;

/// The starts of the names of headers that never pass inward.
const PRIVATE_HEADERS: [&str; 2] = ["cf-access-", "evermore-"];
/// The cookies of Cloudflare Access.
const PRIVATE_COOKIES: [&str; 3] = ["CF_Authorization=", "CF_AppSession=", "CF_Binding="];

/// Give `request` to the machine of `id`, and follow any [`Redirect`](crate::Reply::Redirect). After
/// a [`Relay`](crate::Reply::Relay), pass the visitor's request on to `port` through the runner, with
/// these headers. Show any other reply, or a failure of the runner's, with [`page`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Visit {
    pub id: LeaseId,
    pub request: Request,
    pub port: u16,
    pub headers: Headers,
}

/// Ask this of every request before its token is checked; none means that it is not a visit. The
/// names of `headers` are in lower case. Leave out an `Authorization` that has the bridge's token.
pub fn visit(host: &str, headers: Headers) -> Option<Visit> {
    let value = |name: &str| headers.iter().find(|(it, _)| it == name).map(|(_, value)| value);
    let (id, port, action) = if let Some((port, token)) = preview::parse_host(host) {
        // An open tab goes on asking by itself, for its hot reload if for nothing else.
        let deliberate = value("upgrade").is_none()
            && (value("sec-fetch-dest").is_none()
                || value("sec-fetch-mode").is_some_and(|it| it == "navigate"));
        (addresses::preview(&token), port, Action::Visit { port, token, deliberate })
    } else {
        let pass = Pass::parse(value(ingress::HEADER)?);
        let Pass { lease, ingress } = pass.filter(|it| !addresses::is_reserved(&it.lease))?;
        (lease, ingress.port, Action::Enter(ingress))
    };
    let request = Request::new(None, action);
    Some(Visit { id, request, port, headers: headers.into_iter().filter_map(inward).collect() })
}

fn inward((name, value): (String, String)) -> Option<(String, String)> {
    if name != "cookie" {
        return (!PRIVATE_HEADERS.iter().any(|it| name.starts_with(it))).then_some((name, value));
    }
    let is_private = |cookie: &&str| PRIVATE_COOKIES.iter().any(|it| cookie.starts_with(it));
    let kept: Vec<_> = value.split(';').map(str::trim).filter(|it| !is_private(it)).collect();
    (!kept.is_empty()).then(|| (name, kept.join("; ")))
}

/// A refusal as a visitor sees it: a status and a short HTML page. It names no lease.
pub fn page(refusal: &Response) -> Response {
    let code = serde_json::from_str(&refusal.body).map(|error: ErrorBody| error.error);
    let (status, text) = match code.unwrap_or(ErrorCode::InternalError) {
        ErrorCode::NotFound | ErrorCode::LeaseLost => {
            (404, "There is no preview here. It may have expired, or its sandbox may have ended.")
        }
        ErrorCode::Unauthorized => (403, "This secret opens no sandbox."),
        ErrorCode::CommandExpired => (503, "This sandbox is asleep. Reload the page to wake it."),
        ErrorCode::Starting => (503, "This sandbox is waking. Reload the page in a moment."),
        ErrorCode::OverBudget => (402, "This sandbox has used up its budget."),
        _ => (503, "This sandbox can't be reached just now. Reload the page in a moment."),
    };
    Response { status, body: preview::page(text), retry_after: (status == 503).then_some(2) }
}
