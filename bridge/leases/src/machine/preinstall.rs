//! Programs that a lease starts with, installed as the result of a set-up script of their own.

use bridge_wire::egress::{Egress, parse_hosts};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{Acquire, Keeping};
use bridge_wire::spec::{Network, Spec};

/// Where the script runs. It is the same for all, so that workspaces of any name share a result.
const FOLDER: &str = "/tmp";

/// The sandbox in which the script runs. The lease's limits on the network hold there too, with
/// npm's registry added, since a snapshot under it may hold the user's files.
pub fn apart(acquire: &Acquire, script: &str) -> Acquire {
    let asked = &acquire.spec;
    let allowed = asked.egress.as_ref().map(|egress| egress.allowed_hosts.clone());
    let allowed = allowed.or((asked.network == Some(Network::None)).then(Vec::new));
    let egress = allowed.map(|allowed_hosts| {
        let mut egress = Egress { allowed_hosts, ..Egress::default() };
        egress.allow(parse_hosts("npm").unwrap_or_default());
        egress
    });
    let spec = Spec {
        instance_type: asked.instance_type.clone(),
        image: asked.image.clone(),
        isolation: asked.isolation,
        snapshot: asked.snapshot.clone(),
        network: if egress.is_some() { Some(Network::Private) } else { asked.network },
        setup_script: Some(script.into()),
        egress,
        ..Spec::default()
    };
    let keeping = Keeping { budget_nano_usd: None, ..acquire.keeping };
    Acquire { cwd: FOLDER.into(), keeping, spec, ..acquire.clone() }
}

/// The user wrote no such script, so an error names what it installs.
pub fn reworded(error: ErrorBody, name: &str) -> ErrorBody {
    match error.error {
        ErrorCode::SettingUp => {
            ErrorBody::new(ErrorCode::Installing, format!("{name} is being installed"))
        }
        ErrorCode::SetupFailed => {
            let how = error.message.replacen("the set-up script", "its installer", 1);
            let message = format!("{name} could not be installed: {how}");
            ErrorBody::new(ErrorCode::InstallFailed, message)
        }
        _ => error,
    }
}
