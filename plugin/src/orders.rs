//! What a new sandbox is asked for with: the caller's spec, and the config's settings laid over it.

use bridge_wire::lease::{Extras, capability};
use bridge_wire::preview::USUAL_TTL_MS;
use bridge_wire::spec::Spec;

use crate::call::Call;
use crate::error::Result;
use crate::types::grant::Order;
use crate::{capabilities, previews, secrets};

/// All but the previews, whose URLs depend on the bridge.
pub fn draft(call: &Call, spec: Spec) -> Result<Order> {
    let config = &call.config;
    let mut spec = Spec {
        snapshot: config.snapshot.clone().map(|snapshot| snapshot.0),
        setup_script: config.setup_script.clone().map(|script| script.0),
        egress: config.egress(),
        ..spec
    };
    let extras = Extras {
        sleeps: config.when_idle.sleeps(),
        secrets: secrets::take_from_spec(call, &mut spec)?,
        budget_nano_usd: config.budget_nano_usd(),
        ..Extras::default()
    };
    Ok(Order { spec, extras })
}

/// The capabilities that a draft needs.
pub fn needs(call: &Call, Order { spec, extras }: &Order) -> Vec<&'static str> {
    // A container's network can be closed even where that of the bridge's usual sandbox can't.
    let of_spec =
        spec.needs().filter(|need| spec.image.is_none() || *need != capability::CLOSED_NETWORK);
    let previews = (!call.config.preview_ports.is_empty()).then_some(capability::PREVIEWS);
    of_spec.chain(extras.needs()).chain(previews).collect()
}

/// Completes a draft, once the bridge is known to honour it. An empty one costs no request.
pub async fn confirm(call: &Call<'_>, mut order: Order) -> Result<Order> {
    let needs = needs(call, &order);
    if !needs.is_empty() {
        let bridge = capabilities::require(call, &needs).await?;
        for &port in &call.config.preview_ports.0 {
            order.extras.previews.push(previews::propose(call, &bridge, port, USUAL_TTL_MS)?);
        }
    }
    Ok(order)
}
