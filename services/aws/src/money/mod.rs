//! What a sandbox costs: the budget in AWS, the bills, and the estimate that runs ahead of them.

mod bills;
mod budget;
mod meter;
mod prices;
mod rates;
mod sizes;
mod tokens;
mod usage;

pub use self::{budget::BUDGET, prices::Prices, usage::USAGE};
