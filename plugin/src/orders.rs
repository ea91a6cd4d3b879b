//! What a new sandbox is asked for with: the caller's spec, and the config's settings laid over it.

use bridge_wire::capability;
use bridge_wire::preview::USUAL_TTL_MS;
use bridge_wire::spec::{Network, Spec};

use crate::call::Call;
use crate::error::Result;
use crate::types::grant::Order;
use crate::{capabilities, previews, secrets};

/// All but the previews, whose URLs depend on the bridge.
pub fn draft(call: &Call, spec: Spec) -> Result<Order> {
    let config = &call.config;
    let mut spec = Spec {
        instance_type: config.instance_type.as_ref().map(|size| size.as_str().into()),
        network: if config.enable_internet.0 { spec.network } else { Some(Network::None) },
        snapshot: config.snapshot.clone().map(|snapshot| snapshot.0),
        setup_script: config.setup_script.clone().map(|script| script.0),
        egress: config.egress(),
        ..spec
    };
    spec.secrets = secrets::take_from_spec(call, &mut spec)?;
    Ok(Order {
        spec,
        previews: Vec::new(),
        sleeps: config.when_idle.sleeps(),
        budget_nano_usd: config.budget_nano_usd(),
    })
}

/// Completes a draft with the config's previews. Without any, this costs no request.
pub async fn with_previews(call: &Call<'_>, mut order: Order) -> Result<Order> {
    if !call.config.preview_ports.is_empty() {
        let bridge = capabilities::require(call, &[capability::PREVIEWS]).await?;
        for &port in &call.config.preview_ports.0 {
            order.previews.push(previews::propose(call, &bridge, port, USUAL_TTL_MS)?);
        }
    }
    Ok(order)
}
