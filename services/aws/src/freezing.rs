//! Stopping what runs in an account, and starting it again.

use jiff::Timestamp;
use sandlot_core::{
    Span,
    cloud::{Loan, Progress, Result, Site},
    report::Finding,
};
use sandlot_nuke::Stopped;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AwsCloud,
    failure::from_cleaner,
    reports::{finding, gap},
    roles::{Roles, role_arn},
};

pub const STOPPED: &str = "stopped";
/// A thaw waits this long for everything to start. What is slower is started while the tenant is back at work.
const PATIENCE: Span = Span::minutes(2);
const GIVE_UP: Span = Span::hours(1);

/// What a thaw has to start again.
#[derive(Default, Serialize, Deserialize)]
struct Frozen {
    stopped: Vec<Stopped>,
    thawing_since: Option<Timestamp>,
}

#[derive(Default)]
pub struct Resumed {
    /// What is still worth waiting for.
    waiting: Option<String>,
    /// What never started, a sentence each.
    pub abandoned: Vec<String>,
}

impl AwsCloud {
    pub(crate) async fn stop_all(&self, site: &Site, loan: &Loan) -> Result<Vec<Finding>> {
        self.held_by(site, Some(&loan.lease.id)).await?;
        let (cleaner, scope) = (self.cleaner(site).await, self.lease_scope(site, loan).await?);
        let plan = sandlot_nuke::plan_stop(&cleaner, &scope).await.map_err(from_cleaner)?;
        let mut stopped = site.notes.get::<Frozen>(STOPPED).await?.unwrap_or_default().stopped;
        Stopped::merge(&mut stopped, &plan.record);
        site.notes.put(STOPPED, &Frozen { stopped, thawing_since: None }).await?;
        let mut running: Vec<_> = plan.unstoppable.iter().map(finding).chain(plan.unknown.iter().map(gap)).collect();
        running.extend(plan.apply().await.map_err(from_cleaner)?.iter().map(finding));
        Ok(running)
    }

    /// The account leaves `parked` first, as services start things with the tenant's own roles.
    pub(crate) async fn reopen(&self, site: &Site, loan: &Loan) -> Result<Progress<()>> {
        let mut record = self.held_by(site, Some(&loan.lease.id)).await?;
        let tenant = role_arn(&site.id, &Roles::claim(site, &loan.lease.id).await?.tenant());
        self.readmit(site).await?;
        self.keep_roles(site, &record.layout.management, &loan.barred).await?;
        self.open(site, &mut record, loan).await?;
        if let Progress::Pending { after, note } = self.probe(site, &tenant).await? {
            return Ok(Progress::Pending { after, note });
        }
        Ok(self.resume(site).await?.waiting.map_or(Progress::Done(()), |note| Progress::pending(5, note)))
    }

    /// Starts what a freeze stopped, each thing once.
    pub(crate) async fn resume(&self, site: &Site) -> Result<Resumed> {
        let Some(mut frozen) = site.notes.get::<Frozen>(STOPPED).await? else { return Ok(Resumed::default()) };
        let now = Timestamp::now();
        let since = *frozen.thawing_since.get_or_insert(now);
        let (cleaner, last_try) = (self.cleaner(site).await, now > since + GIVE_UP);
        let mut refused = Vec::new();
        // In the end each goes alone, so that a scaling group no longer waits for an instance that will not start.
        for some in frozen.stopped.chunks(if last_try { 1 } else { usize::MAX }) {
            refused.extend(sandlot_nuke::resume(&cleaner, some).await.map_err(from_cleaner)?);
        }
        frozen.stopped.retain(|stopped| refused.iter().any(|refusal| refusal.resource == stopped.resource));
        let mut refused = refused.iter().map(finding);
        if frozen.stopped.is_empty() || last_try {
            site.notes.write(STOPPED, Value::Null).await?;
            let abandoned = refused.map(|left| format!("Gave up starting {} again: {}", left.resource, left.why));
            return Ok(Resumed { waiting: None, abandoned: abandoned.collect() });
        }
        site.notes.put(STOPPED, &frozen).await?;
        let slow = refused.next().filter(|_| now < since + PATIENCE);
        Ok(Resumed { waiting: slow.map(|slow| format!("Starting {} again.", slow.resource)), abandoned: Vec::new() })
    }
}
