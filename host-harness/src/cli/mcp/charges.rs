//! What a server's leases have been charged, since all of them count toward its one budget.

use anyhow::Result;
use host_harness::Environment;

#[derive(Default)]
pub struct Charges {
    /// The leases that the bridge can still be asked about.
    ids: Vec<String>,
    /// The charge of each lease that has given up its name.
    settled: Vec<u64>,
}

impl Charges {
    pub fn add(&mut self, id: &str) {
        self.ids.push(id.into());
    }

    /// How many leases there have been.
    pub fn count(&self) -> usize {
        self.ids.len() + self.settled.len()
    }

    /// Notes a lease's last charge, before a new lease of its name hides it.
    pub async fn settle(&mut self, environment: &Environment, name: &str) -> Result<()> {
        if let Some(index) = self.ids.iter().position(|id| id == name) {
            self.settled.push(charged(environment, name).await?);
            self.ids.remove(index);
        }
        Ok(())
    }

    /// What is left of `budget`.
    pub async fn left_of(&self, environment: &Environment, budget: u64) -> Result<u64> {
        let mut left = self.settled.iter().fold(budget, |left, it| left.saturating_sub(*it));
        for id in &self.ids {
            left = left.saturating_sub(charged(environment, id).await?);
        }
        Ok(left)
    }
}

async fn charged(environment: &Environment, id: &str) -> Result<u64> {
    Ok(environment.details(id).await?.budget.map_or(0, |(_, charged)| charged))
}
