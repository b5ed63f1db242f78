//! Each lease's cost by month, kept apart so that a report need not read every lease.

use jiff::civil::Date;
use sandlot_core::{Lease, Money};
use sqlx::Row;

use crate::{Reader, Result, Writer, query::args};

/// One team's cost in one month.
#[derive(Debug, Clone, PartialEq)]
pub struct Charge {
    /// Such as `2027-01`.
    pub month: String,
    pub team: String,
    pub leases: i64,
    pub cost: Money,
    /// The part of `cost` that the cloud has billed. The rest is estimated.
    pub billed: Money,
}

fn month_of(day: Date) -> String {
    day.strftime("%Y-%m").to_string()
}

impl Reader {
    /// By month and then team, from the month of `since`.
    pub async fn charges(&mut self, since: Date) -> Result<Vec<Charge>> {
        let sql = "SELECT month, team, COUNT(*), CAST(SUM(cost) AS BIGINT), CAST(SUM(billed) AS BIGINT) FROM charges
                   WHERE month >= $1 GROUP BY month, team ORDER BY month, team";
        let charge = |row: &sqlx::any::AnyRow| {
            let (cost, billed) = (Money::from_micros(row.try_get(3)?), Money::from_micros(row.try_get(4)?));
            Ok(Charge { month: row.try_get(0)?, team: row.try_get(1)?, leases: row.try_get(2)?, cost, billed })
        };
        self.rows(sql, args![month_of(since)]).await?.iter().map(charge).collect()
    }
}

impl Writer {
    pub async fn put_charges(&mut self, lease: &Lease, last_day: Date) -> Result<()> {
        self.run("DELETE FROM charges WHERE lease_id = $1", args![&lease.id]).await?;
        for (month, (cost, billed)) in lease.spend.by_month(last_day) {
            let sql = "INSERT INTO charges (lease_id, month, team, cost, billed) VALUES ($1, $2, $3, $4, $5)";
            self.run(sql, args![&lease.id, month_of(month), &lease.team, cost, billed]).await?;
        }
        Ok(())
    }
}
