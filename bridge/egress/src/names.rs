//! The addresses that a sandbox has been told, each of which stands for one name.
//!
//! A name gets its real addresses where it can. It gets a stand-in when it must not be looked up,
//! or when another name has them, and the gateway then finds the real ones as it connects.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr};

const STAND_INS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 0);
/// How many addresses are remembered. It is less than there are stand-ins.
const MOST_KNOWN: usize = 16_384;

#[derive(Default)]
pub struct Names {
    names: HashMap<Ipv4Addr, String>,
    stand_ins: HashMap<String, Ipv4Addr>,
    /// Oldest first.
    order: VecDeque<Ipv4Addr>,
    last_stand_in: u16,
}

/// Whether it is in the range of the stand-ins, the gateway and the sandbox.
pub fn is_stand_in(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if matches!(address.octets(), [198, 18..=19, ..]))
}

impl Names {
    pub fn name_of(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address else { return None };
        self.names.get(&address).cloned()
    }

    /// What to tell the sandbox of a name that has these addresses. It is never empty.
    pub fn assign(&mut self, name: &str, mut real: Vec<Ipv4Addr>) -> Vec<Ipv4Addr> {
        real.retain(|it| {
            !is_stand_in((*it).into()) && self.names.get(it).is_none_or(|known| known == name)
        });
        if real.is_empty() {
            real.push(self.stand_ins.get(name).copied().unwrap_or_else(|| self.new_stand_in(name)));
        }
        real.iter().for_each(|address| self.remember(*address, name));
        real
    }

    fn new_stand_in(&mut self, name: &str) -> Ipv4Addr {
        self.last_stand_in = self.last_stand_in.wrapping_add(1);
        let address = STAND_INS | Ipv4Addr::from(u32::from(self.last_stand_in));
        self.stand_ins.insert(name.into(), address);
        address
    }

    fn remember(&mut self, address: Ipv4Addr, name: &str) {
        if self.names.insert(address, name.into()).is_none() {
            self.order.push_back(address);
        }
        for old in self.order.drain(..self.order.len().saturating_sub(MOST_KNOWN)) {
            let name = self.names.remove(&old).filter(|_| is_stand_in(old.into()));
            name.map(|name| self.stand_ins.remove(&name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_that_a_name_is_given_stands_for_that_name_however_many_there_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut names = Names::default();
        for _ in 0..150_000 {
            let name = format!("host-{}.example", rng.u32(..100_000));
            let real = (0..rng.usize(..3)).map(|_| Ipv4Addr::new(203, 0, rng.u8(..4), rng.u8(..)));
            let given = names.assign(&name, real.collect());
            let last = names.name_of((*given.last().unwrap()).into());
            assert_eq!(last, Some(name));
        }
        assert!(names.names.len() <= MOST_KNOWN && names.stand_ins.len() <= MOST_KNOWN);
    }
}
