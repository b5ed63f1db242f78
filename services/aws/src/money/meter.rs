//! One look at what an account is spending.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::future::join_all;
use sandlot_core::{
    Money,
    cloud::{Loan, Reading, Result, Site},
    report::{Resource, Running},
};

use super::rates::Rate;
use crate::{AwsCloud, failure::from_cleaner, reports::resource};

impl AwsCloud {
    pub(crate) async fn read_meter(&self, site: &Site, loan: &Loan) -> Result<Reading> {
        let (cleaner, scope) = (self.cleaner(site).await, self.lease_scope(site, loan).await?);
        let regions = scope.regions.as_deref().unwrap_or_default();
        let (meter, usage) =
            tokio::join!(sandlot_nuke::running(&cleaner, &scope), self.token_spend(&cleaner, regions, &loan.lease));
        let meter = meter.map_err(from_cleaner)?;

        let rates: Vec<_> = meter.running.iter().map(|item| Rate::of(item, &self.config.regions[0])).collect();
        let queries: HashSet<_> = rates.iter().filter_map(|rate| rate.query.clone()).collect();
        let asked = queries.into_iter().map(|query| async { (self.prices.of(&query).await, query) });
        let listed: HashMap<_, _> = join_all(asked).await.into_iter().map(|(price, query)| (query, price)).collect();

        // A resource with several charges, such as a database and its disk, is one line.
        let mut lines = BTreeMap::<Resource, Running>::new();
        for (item, rate) in meter.running.iter().zip(&rates) {
            let price = rate.query.as_ref().and_then(|query| listed[query]);
            let line = lines.entry(resource(&item.resource)).or_insert_with_key(|resource| Running {
                resource: resource.clone(),
                size: String::new(),
                hourly: Money::ZERO,
                guessed: false,
                since: item.since,
            });
            let count = (item.count != 1.0).then(|| format!("{} ×", item.count));
            let size = [count, item.size.clone(), item.gb.map(|gb| format!("{gb} GB"))].into_iter().flatten();
            let size = size.collect::<Vec<_>>().join(" ");
            line.size = if line.size.is_empty() { size } else { format!("{}, {size}", line.size) };
            line.hourly += rate.hourly(price);
            line.guessed |= price.is_none();
        }
        Ok(Reading { running: lines.into_values().collect(), usage, partial: !meter.unknown.is_empty() })
    }
}
