//! An HTTP request, and what a bridge is to do about it.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use serde::{Deserialize, Serialize};

use crate::addresses;
use crate::request::Request;
use crate::response::Response;
use crate::usage::Query;

/// All of a request that comes before its body and matters here.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Head {
    pub method: String,
    pub path: String,
    /// Without its `?`.
    pub query: String,
    /// Fresh random bytes, for the names that a 0.1 client leaves to the bridge.
    pub random: [u8; 16],
    /// The value of [`SECRETS_HEADER`](bridge_wire::egress::SECRETS_HEADER).
    pub secrets: Option<String>,
}

impl Head {
    pub(super) fn no_route(&self) -> ErrorBody {
        let message = format!("there is no route {:.20} {:.200}", self.method, self.path);
        ErrorBody::new(ErrorCode::NotFound, message)
    }
}

/// An id that a client gives. The machines of snapshots and previews take no request for a lease.
pub(super) fn lease_id(text: &str) -> Result<LeaseId, ErrorBody> {
    let id = text.parse().map_err(ErrorBody::invalid)?;
    if addresses::is_reserved(&id) {
        let message = format!("the id {id} is the bridge's own");
        return Err(ErrorBody::invalid(message).with_hint("choose another"));
    }
    Ok(id)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Route {
    Respond(Response),
    /// Read the body, and ask again with it.
    ReadBody {
        limit: usize,
    },
    /// The same, but only the body's string `field` matters, and the whole is then relayed. A bridge
    /// with little memory may pass a body that has that field alone.
    ReadField {
        field: &'static str,
        limit: usize,
    },
    /// Count the running slots, for [`health`](super::health).
    Health,
    /// Find the leases, asleep or not, for [`page`](super::page).
    List(Listing),
    /// Find the ids that have a snapshot's slot and begin with `prefix`, for
    /// [`snapshots`](super::snapshots).
    ListSnapshots {
        prefix: String,
    },
    /// Give [`Action::Meter`](crate::Action::Meter) to each id that has a running slot, as far as
    /// they answer. Then sum the usage book, for [`usage::report`](crate::usage::report).
    Usage(Query),
    /// Give the request to this id's machine, and send its response.
    Lease {
        id: LeaseId,
        request: Request,
    },
    /// Give the request to this id's machine. If that allows it, pass the method and a body of up to
    /// `limit` bytes to `path` on the runner. It may name some bytes of a log instead.
    Relay {
        id: LeaseId,
        request: Request,
        path: String,
        limit: usize,
    },
}

/// Which leases a client wants listed, in the order of their ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Listing {
    pub after: Option<LeaseId>,
    pub limit: usize,
    pub ended: bool,
}
