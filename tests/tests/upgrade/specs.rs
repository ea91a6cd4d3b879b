//! Today's options on a released bridge, which would ignore a spec.

use end_to_end::{Canned, Cli, Kind};
use serde_json::json;

use crate::released;

#[test]
fn a_released_bridge_is_asked_only_for_what_it_honours() {
    let Some(bridge) = released::start(Kind::Isolated, &[]) else { return };
    let cli = bridge.cli();
    for option in ["--tools", "--image=alpine", "--memory=1G", "--cpus=1", "--network=private"] {
        let refused = cli.run(&["lease", "acquire", option]);
        assert!(refused.stderr.contains("this local bridge can't give"), "{refused:?}");
    }
    assert!(bridge.leases().is_empty());

    let server = Canned::http("200 OK", "");
    let connect = format!("echo > /dev/tcp/{}", server.address.replace(':', "/"));
    let closed = cli.run(&["run", "--network", "none", "--", "bash", "-c", &connect]);
    assert_eq!((closed.code, server.connections()), (Some(1), 0));

    assert_eq!(cli.ok(&["lease", "acquire", "--name", "open"]), "open\n");
    cli.ok(&["run", "--lease", "open", "--", "bash", "-c", &connect]);
    let careful = Cli::with_config(&bridge.config(json!({ "enableInternet": false })));
    let refused = careful.run(&["run", "--lease", "open", "--", "true"]);
    assert!(refused.code == Some(125) && refused.stderr.contains("too old to say"), "{refused:?}");
    assert_eq!(cli.run(&["lease", "destroy", "op"]).code, Some(1));
}
