//! Why one request failed, whether another could do better, and how to say it.

use std::time::Duration;

use bridge_wire::error::{ErrorBody, ErrorCode};

use super::edge::Foreign;
use crate::call::Call;
use crate::error::{Error, Kind, both_ends, one_line};
use crate::platform::NetError;

const SET_TOKEN: &str = "bridgeAuthToken must equal the Worker's secret; set that with `npx wrangler secret put BRIDGE_AUTH_TOKEN`";

/// What came of a request.
pub type Attempt<T> = Result<T, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Net(NetError),
    /// The bridge's own typed answer.
    Bridge {
        body: ErrorBody,
        retry_after: Option<Duration>,
    },
    Foreign(Foreign),
    /// The bridge answered, and broke the protocol.
    Malformed(String),
}

/// A failure in the bridge's own terms, for a bridge that has no such code itself.
pub fn refusal(code: ErrorCode, message: impl Into<String>) -> Failure {
    ErrorBody::new(code, message).into()
}

impl From<ErrorBody> for Failure {
    fn from(body: ErrorBody) -> Self {
        Self::Bridge { body, retry_after: None }
    }
}

impl From<NetError> for Failure {
    fn from(error: NetError) -> Self {
        Self::Net(error)
    }
}

impl Failure {
    pub fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }

    /// Whether the bridge itself answered with `code`.
    pub fn is(&self, code: ErrorCode) -> bool {
        matches!(self, Self::Bridge { body, .. } if body.error == code)
    }

    /// Whether the bridge is at work on a sandbox, and held the request for as long as it may.
    pub fn is_under_way(&self) -> bool {
        self.is(ErrorCode::Starting) || self.awaits_script()
    }

    /// Whether the sandbox waits for the result of a script, which takes as long as it takes.
    pub fn awaits_script(&self) -> bool {
        self.is(ErrorCode::SettingUp) || self.is(ErrorCode::Installing)
    }

    pub fn is_passing(&self) -> bool {
        match self {
            Self::Net(error) => !matches!(
                error,
                NetError::Certificate | NetError::Tls | NetError::Denied | NetError::NotHttp
            ),
            Self::Bridge { body, .. } => body.error.is_passing(),
            Self::Foreign(foreign) => foreign.is_passing(),
            Self::Malformed(_) => false,
        }
    }

    /// Whether the request may have had its effect all the same.
    pub fn leaves_doubt(&self) -> bool {
        match self {
            Self::Net(error) => !error.sent_nothing(),
            Self::Bridge { body, .. } if body.nothing_ran => false,
            Self::Bridge { body, .. } => {
                matches!(
                    body.error,
                    ErrorCode::Unavailable | ErrorCode::CommandExpired | ErrorCode::InternalError
                )
            }
            Self::Foreign(foreign) => foreign.status >= 500,
            Self::Malformed(_) => true,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Bridge { retry_after, .. } | Self::Foreign(Foreign { retry_after, .. }) => {
                *retry_after
            }
            Self::Net(_) | Self::Malformed(_) => None,
        }
    }

    pub fn into_error(self, call: &Call) -> Error {
        let url = call.config.bridge_base_url.to_string();
        // Redacted before it is shortened, or half a secret could be left.
        let quote = |text: &str| one_line(&call.config.redact(text));
        match self {
            Self::Net(error) => net_error(&error, &url),
            Self::Foreign(foreign) => foreign.into_error(&url),
            Self::Malformed(cause) => {
                let message =
                    format!("the bridge at {url} sent a malformed reply: {}", quote(&cause));
                Error::new(Kind::Other, "malformed_reply", message)
                    .with_hint("check the bridge with `host-harness doctor`")
            }
            Self::Bridge { body, .. } if body.error == ErrorCode::Unauthorized => {
                let message = format!("the bridge at {url} refused the token (401)");
                let hint = body.hint.as_deref().map_or(SET_TOKEN.into(), quote);
                Error::new(Kind::Unauthorized, "token", message).with_hint(hint)
            }
            Self::Bridge { body, .. } => {
                let code = serde_json::json!(body.error);
                let message = match body.error {
                    ErrorCode::LeaseLost => format!("lease lost: {}", quote(&body.message)),
                    ErrorCode::SetupFailed | ErrorCode::InstallFailed => {
                        both_ends(&call.config.redact(&body.message))
                    }
                    _ => quote(&body.message),
                };
                let error =
                    Error::new(kind_of(body.error), code.as_str().unwrap_or_default(), message);
                Error { hint: body.hint.as_deref().map(quote), ..error }
            }
        }
    }
}

fn kind_of(code: ErrorCode) -> Kind {
    match code {
        ErrorCode::InvalidRequest
        | ErrorCode::InvalidCwd
        | ErrorCode::TooLarge
        | ErrorCode::NameTaken
        | ErrorCode::UnknownSnapshot
        | ErrorCode::StaleSnapshot
        | ErrorCode::UnknownCommand => Kind::InvalidRequest,
        ErrorCode::Unauthorized => Kind::Unauthorized,
        ErrorCode::LeaseLost => Kind::LeaseLost,
        ErrorCode::Unsupported => Kind::Unsupported,
        ErrorCode::LeaseLimit
        | ErrorCode::OverBudget
        | ErrorCode::NoCapacity
        | ErrorCode::TooManyCommands => Kind::AtCapacity,
        ErrorCode::CommandExpired => Kind::OutcomeUnknown,
        ErrorCode::Starting | ErrorCode::Unavailable => Kind::Unreachable,
        ErrorCode::NotFound
        | ErrorCode::ProtocolMismatch
        | ErrorCode::LeaseBusy
        | ErrorCode::SettingUp
        | ErrorCode::SetupFailed
        | ErrorCode::Installing
        | ErrorCode::InstallFailed
        | ErrorCode::InternalError => Kind::Other,
    }
}

fn net_error(error: &NetError, url: &str) -> Error {
    const NETWORK: &str = "check the network between this machine and the bridge";
    let (code, message, hint) = match error {
        NetError::Dns => (
            "dns",
            format!("DNS has no address for {url}"),
            "check the spelling of bridgeBaseUrl, and that the Worker is deployed",
        ),
        NetError::Refused => (
            "refused",
            format!("the connection to {url} was refused"),
            "check the port in bridgeBaseUrl, and that the bridge is running",
        ),
        NetError::NoRoute => ("no_route", format!("no connection could be made to {url}"), NETWORK),
        NetError::Certificate => (
            "tls",
            format!("the TLS certificate of {url} is not trusted"),
            "use a hostname that the certificate covers, or add its issuer to this machine's trusted CAs",
        ),
        NetError::Tls => (
            "tls",
            format!("the TLS handshake with {url} failed"),
            "check that the bridge serves HTTPS on that port; the local bridge serves http://",
        ),
        NetError::Denied => (
            "denied",
            format!("the host does not let the plugin reach {url}"),
            "check bridgeBaseUrl",
        ),
        NetError::NotHttp => (
            "not_http",
            format!("the server at {url} is not a bridge (it does not speak HTTP)"),
            "check the scheme and the port in bridgeBaseUrl",
        ),
        NetError::Silent => {
            ("timeout", format!("the bridge at {url} did not answer in time"), NETWORK)
        }
        NetError::Cut => ("connection_lost", format!("the connection to {url} was lost"), NETWORK),
    };
    Error::new(Kind::Unreachable, code, message).with_hint(hint)
}
