//! Lets a lease's people and its service account in, and keeps out those who have left.

use std::collections::BTreeSet;

use sandlot_core::cloud::{CloudError, Loan, Repairs, Result, Site};
use serde::{Deserialize, Serialize};

use crate::{
    GcpCloud,
    config::deny_principal,
    deny,
    fault::Fault,
    grants::{Grants, room_for_people},
    guardrails::{catalog::gather_qualified, digest},
    identities::Identities,
    record::Prepared,
};

const NOTE: &str = "people";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// Everyone who may ever have had a grant.
    asked: BTreeSet<String>,
    /// Those whom Google refused: they have no account there, or one outside the organization.
    pub strangers: BTreeSet<String>,
    /// Those who may have a deny policy of their own.
    denied: BTreeSet<String>,
    /// Of the grants last written, which tells drift from a change that was asked for.
    written: String,
}

impl Roster {
    pub async fn of(site: &Site) -> Result<Self> {
        Ok(site.notes.get(NOTE).await?.unwrap_or_default())
    }

    async fn update(&mut self, site: &Site, change: impl FnOnce(&mut Self)) -> Result<()> {
        let before = self.clone();
        change(self);
        if *self == before { Ok(()) } else { site.notes.put(NOTE, self).await }
    }

    /// In a team too large for one policy, those who have used the lease come first.
    fn admitted(&self, loan: &Loan, prepared: &Prepared) -> BTreeSet<String> {
        let mut people: Vec<String> = loan.people.iter().map(ToString::to_string).collect();
        people.retain(|person| !self.strangers.contains(person) && !loan.barred.contains(person));
        people.sort_by_key(|person| (*person != loan.lease.owner, !loan.lease.visitors.contains(person)));
        people.into_iter().take(room_for_people(loan.lease.terms.tier, &prepared.services)).collect()
    }
}

fn policy_for(person: &str) -> String {
    format!("sandlot-left-{}", &digest(person)[..16])
}

/// Google refuses a grant to a service account for some seconds after it is made.
pub(crate) fn grant_error(fault: Fault) -> CloudError {
    let message = fault.to_string();
    let is_early = fault.is_rejection() && message.contains("gserviceaccount.com") && message.contains("not exist");
    if is_early { CloudError::Transient(message) } else { fault.into() }
}

impl GcpCloud {
    /// Gives the tenant's service account, and the drift that was repaired.
    pub(crate) async fn let_in(&self, site: &Site, loan: &Loan, prepared: &Prepared) -> Result<(String, Repairs)> {
        let identities = Identities::renew(site, Some(loan), false).await?;
        self.delete_retired(site, &identities).await?;
        let account = identities.tenant;
        let account_changed = self.ensure_account(site, &account).await?;

        let mut roster = Roster::of(site).await?;
        let on_team = |person: &String| {
            loan.people.iter().any(|member| member.as_str() == person) && !loan.barred.contains(person)
        };
        let left: BTreeSet<String> = roster.asked.iter().filter(|person| !on_team(person)).cloned().collect();
        let mut people = roster.admitted(loan, prepared);
        roster.update(site, |roster| roster.asked.extend(people.clone())).await?;

        let grants = |people: &BTreeSet<String>| Grants::for_tenant(loan, &prepared.services, &account, people);
        let evict = |member: &str| {
            member.strip_prefix("user:").is_some_and(|person| left.contains(&person.to_ascii_lowercase()))
        };
        let changed = loop {
            let fault = match self.grant(&site.id, &grants(&people), evict).await {
                Ok(changed) => break changed,
                Err(fault) if fault.is_rejection() && !people.is_empty() => fault,
                Err(fault) => return Err(grant_error(fault)),
            };
            // One address that Google refuses fails the whole write. Where its message names none, each is tried.
            let mut refused: BTreeSet<String> = people.iter().filter(|person| fault.names(person)).cloned().collect();
            if refused.is_empty() {
                self.grant(&site.id, &grants(&refused), evict).await.map_err(grant_error)?;
                let mut accepted = BTreeSet::new();
                for person in &people {
                    accepted.insert(person.clone());
                    match self.grant(&site.id, &grants(&accepted), evict).await {
                        Err(fault) if fault.is_rejection() => refused.extend(accepted.take(person)),
                        other => drop(other?),
                    }
                }
            }
            tracing::warn!(project = site.id, ?refused, %fault, "some of the team get tokens only");
            people.retain(|person| !refused.contains(person));
            roster.update(site, |roster| roster.strangers.extend(refused)).await?;
        };

        let written = grants(&people).digest();
        let drift =
            [(account_changed, format!("the service account {account}")), (changed, "the lease's IAM grants".into())];
        let drift = drift.into_iter().filter(|(changed, _)| *changed && roster.written == written);
        let repairs = drift.map(|(_, what)| format!("Put back {what}.")).collect();
        roster.update(site, |roster| roster.written = written).await?;
        self.deny_leavers(site, prepared, &mut roster, left).await?;
        Ok((account, repairs))
    }

    /// They may have given themselves a role on a bucket or dataset.
    async fn deny_leavers(
        &self,
        site: &Site,
        prepared: &Prepared,
        roster: &mut Roster,
        left: BTreeSet<String>,
    ) -> Result<()> {
        for person in roster.denied.difference(&left) {
            self.deny_policy(site, prepared, &policy_for(person)).remove().await?;
        }
        roster.update(site, |roster| roster.denied = &left - &roster.strangers).await?;
        let permissions = gather_qualified(&prepared.services, |service| &service.frozen);
        for person in &roster.denied {
            let Some(principal) = deny_principal(&format!("user:{person}")) else { continue };
            let rule = deny::rule("Left the team", &principal, &self.spared, &permissions);
            match self.deny_policy(site, prepared, &policy_for(person)).ensure(&[rule]).await {
                Err(fault) if fault.is_rejection() && fault.names(person) => {} // their account is gone
                other => drop(other?),
            }
        }
        Ok(())
    }

    /// The next grants are a change that was asked for.
    pub(crate) async fn forget_grants(&self, site: &Site) -> Result<()> {
        Roster::of(site).await?.update(site, |roster| roster.written.clear()).await
    }
}
