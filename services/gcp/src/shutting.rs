//! Shuts a tenant out in three layers: a deny policy, no grants, and no working service accounts.

use jiff::Timestamp;
use sandlot_core::cloud::{CloudError, Loan, Result, Site};

use crate::{
    GcpCloud,
    config::deny_principal,
    deny,
    fault::Reply,
    grants::Grants,
    guardrails::catalog::gather_qualified,
    identities::Identities,
    lending::TOKEN_LIFETIME,
    people::grant_error,
    record::{Prepared, is_deleted},
};

/// The read-only session's service account, and when its grant expires.
type Reader<'a> = (&'a str, Timestamp);

impl GcpCloud {
    /// Goes by the project's id alone: it is never reused, and no mismatch should leave a tenant in.
    pub(crate) async fn lock(&self, site: &Site, loan: Option<&Loan>) -> Result<()> {
        if loan.is_none() && Prepared::read(site).await?.is_none() {
            return Ok(());
        }
        let prepared = self.prepared_as_lent(site).await?;
        let keeps_work = loan.is_some_and(|loan| loan.lease.state.holds_work());
        let identities = Identities::renew(site, loan, keeps_work).await?;
        self.forget_grants(site).await?;
        let end_of_data = |loan: &Loan| loan.lease.wipe_at.unwrap_or(loan.expires_at + loan.lease.terms.grace());
        let reader = identities.reader.as_deref().zip(loan.map(|loan| end_of_data(loan) + TOKEN_LIFETIME));
        let (closed, disabled, deleted) = tokio::join!(
            self.close_but_for(reader, site, &prepared),
            self.disable_accounts(site, identities.reader.as_deref()),
            self.delete_retired(site, &identities),
        );
        match closed.and(disabled).and(deleted) {
            Err(CloudError::Refused(_)) if is_deleted(&self.project(&site.id).await?) => Ok(()),
            outcome => outcome,
        }
    }

    /// Trouble with the reader must not leave the tenant in, so the door then closes without it.
    async fn close_but_for(&self, reader: Option<Reader<'_>>, site: &Site, prepared: &Prepared) -> Result<()> {
        let Some((account, _)) = reader else {
            // Deletion is next and ends all access, so it does not queue for one of the few writes that Google allows.
            return match self.close_door(None, site, prepared).await {
                Err(fault) if fault.is_throttled() => {
                    Ok(self.grant(&site.id, &Grants::default(), |_| false).await.map(drop)?)
                }
                outcome => Ok(outcome?),
            };
        };
        let fault = match self.ensure_account(site, account).await {
            Ok(_) => match self.close_door(reader, site, prepared).await {
                Err(fault) if !fault.is_transient() => fault,
                outcome => return Ok(outcome?),
            },
            Err(fault) => fault,
        };
        self.close_door(None, site, prepared).await?;
        match grant_error(fault) {
            passing @ CloudError::Transient(_) => return Err(passing),
            error => tracing::warn!(project = site.id, %error, "cannot give read-only access"),
        }
        Ok(())
    }

    pub(crate) async fn close_door(&self, reader: Option<Reader<'_>>, site: &Site, prepared: &Prepared) -> Reply<()> {
        let mut spared = self.spared.clone();
        spared.push(deny::service_agents(&prepared.name));
        spared.extend(reader.and_then(|(account, _)| deny_principal(&format!("serviceAccount:{account}"))));
        let permissions = gather_qualified(&prepared.services, |service| &service.frozen);
        let rules = [deny::rule("The lease is frozen or over", deny::EVERYONE, &spared, &permissions)];
        let grants = reader.map(|(account, until)| Grants::for_reader(&prepared.services, account, until));
        let grants = grants.unwrap_or_default();
        let policy = self.deny_policy(site, prepared, deny::SHUT_OUT);
        let (denied, revoked) = tokio::join!(policy.ensure(&rules), self.grant(&site.id, &grants, |_| false),);
        denied.and(revoked).map(drop)
    }

    pub(crate) fn deny_policy<'a>(&'a self, site: &'a Site, prepared: &'a Prepared, id: &'a str) -> deny::Policy<'a> {
        deny::Policy { api: &self.api, notes: &*site.notes, on: &prepared.name, id }
    }
}
