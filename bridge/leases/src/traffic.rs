//! A lease's allow-list as it is now, and the hosts that its sandbox has asked for.

use bridge_wire::egress::{Asked, Egress, NetworkReport, canonical_host};
use serde::{Deserialize, Serialize};

const MOST_HOSTS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub egress: Egress,
    asked: Vec<Asked>,
    unlisted: u64,
}

impl Traffic {
    pub fn new(egress: Egress) -> Self {
        Self { egress, asked: Vec::new(), unlisted: 0 }
    }

    /// Says whether the host is new. A sandbox chooses the name, and a person's terminal shows it.
    pub fn count(&mut self, host: &str, port: u16, allowed: bool) -> bool {
        let host = canonical_host(host);
        let known =
            self.asked.iter().position(|it| Some(&it.host) == host.as_ref() && it.port == port);
        let Some(host) = host.filter(|_| known.is_some() || self.asked.len() < MOST_HOSTS) else {
            self.unlisted += 1;
            return false;
        };
        let index = known.unwrap_or_else(|| {
            self.asked.push(Asked { host, port, allowed: 0, blocked: 0 });
            self.asked.len() - 1
        });
        let asked = &mut self.asked[index];
        *(if allowed { &mut asked.allowed } else { &mut asked.blocked }) += 1;
        known.is_none()
    }

    pub fn report(&self) -> NetworkReport {
        NetworkReport {
            egress: self.egress.clone(),
            asked: self.asked.clone(),
            unlisted: self.unlisted,
        }
    }
}
