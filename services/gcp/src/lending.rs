//! A lease's access, from hand-over to shutting out and back.

use futures::TryFutureExt;
use jiff::Timestamp;
use sandlot_core::{
    Span,
    cloud::{CloudError, Credentials, Loan, Progress, Repairs, Result, Site, Visitor},
    report::Handover,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::{
    GcpCloud,
    config::deny_principal,
    deny,
    grants::Grants,
    guardrails::catalog::gather_qualified,
    identities::Identities,
    people::{Roster, grant_error},
    record::{LEASE_LABEL, Prepared, TEAM_LABEL, is_deleted},
};

/// The longest that Google gives without an organization policy of its own.
const TOKEN_LIFETIME: Span = Span::hours(1);
/// Google counts a token's lifetime from when the request reaches it.
const TOKEN_MARGIN: Span = Span::seconds(5);

fn spreading<T>(since: Option<Timestamp>) -> Progress<T> {
    let waited = since.map_or(Span::ZERO, |since| Span::between(since, Timestamp::now()));
    Progress::pending(
        (waited.as_secs() / 4).clamp(1, 15),
        "waiting for the grant to work, which can take Google minutes",
    )
}

pub(crate) fn console_link(id: &str) -> String {
    format!("https://console.cloud.google.com/home/dashboard?project={id}")
}

impl GcpCloud {
    pub(crate) async fn lend_project(&self, site: &Site, loan: &Loan) -> Result<Progress<Handover>> {
        let plan = self.plans.get(&site.shelf);
        let folder = self.guarded_folder(&site.shelf).await?;
        let is_current = |prepared: &Prepared| {
            Some(&prepared.folder) == folder.as_ref() && plan.is_none_or(|plan| plan.services == prepared.services)
        };
        // The template may have changed since the project was prepared.
        if !Prepared::read(site).await?.is_some_and(|prepared| is_current(&prepared))
            && let Progress::Pending { after, note } = self.prepare_project(site).await?
        {
            return Ok(Progress::Pending { after, note });
        }
        let prepared = Prepared::of(site).await?;
        let project = self.project(&site.id).await?;
        self.check_usable(site, &project, Some(&loan.lease.id))?;
        let labels = [(LEASE_LABEL, Some(loan.lease.id.as_str())), (TEAM_LABEL, Some(loan.lease.team.as_str()))];
        tokio::try_join!(
            self.label(&project, &labels).err_into(),
            self.place(site, &project, &prepared.folder),
            self.link_billing(&site.id),
            self.keep_budget(site, loan, &prepared),
        )?;

        let (identity, _) = self.let_in(site, loan, &prepared).await?;
        if !self.has_access(site, &identity).await? {
            return Ok(spreading(loan.lease.lent_at));
        }
        let policies = plan.map(|plan| plan.stamps()).unwrap_or_default();
        Ok(Progress::Done(Handover { identity, policies, outputs: Default::default() }))
    }

    pub(crate) async fn amend_lease(&self, site: &Site, loan: &Loan) -> Result<Repairs> {
        let prepared = Prepared::of(site).await?;
        let project = self.project(&site.id).await?;
        self.check_usable(site, &project, Some(&loan.lease.id))?;
        // Each part runs to its end, so that trouble with billing cannot keep somebody in.
        let (access, placement, billing, budget) = tokio::join!(
            self.let_in(site, loan, &prepared),
            self.place(site, &project, &prepared.folder),
            self.link_billing(&site.id),
            self.keep_budget(site, loan, &prepared),
        );
        Ok([access?.1, placement?, billing?, budget?].concat())
    }

    pub(crate) async fn token_for(&self, site: &Site, loan: &Loan, visitor: &Visitor) -> Result<Credentials> {
        let identities = Identities::of(site).await?;
        let account = if visitor.read_only { identities.reader } else { Some(identities.tenant) };
        let not_yet = || CloudError::Transient("Google is still setting up this access; try again in a minute".into());
        let account = account.ok_or_else(not_yet)?;
        // The reader is new, and its grant may still be on its way.
        if visitor.read_only && !self.has_access(site, &account).await? {
            return Err(not_yet());
        }
        let lifetime = (Span::between(Timestamp::now(), loan.expires_at) - TOKEN_MARGIN).min(TOKEN_LIFETIME);
        if lifetime == Span::ZERO {
            return Err(CloudError::Refused("the lease ends in a few seconds; extend it first".into()));
        }
        let token = match self.mint(&account, lifetime, &visitor.name).await {
            Err(fault) if fault.is_unseen() => return Err(not_yet()),
            minted => minted?,
        };
        let secret = token.secret.expose_secret();
        let document = json!({
            "access_token": secret,
            "token_type": "Bearer",
            "expires_at": token.expires_at,
            "project": site.id,
            "service_account": account,
            "environment": {
                "CLOUDSDK_AUTH_ACCESS_TOKEN": secret,
                "CLOUDSDK_CORE_PROJECT": site.id,
                "GOOGLE_CLOUD_PROJECT": site.id,
                "GOOGLE_OAUTH_ACCESS_TOKEN": secret,
            },
        });
        Ok(Credentials { document: document.to_string().into(), expires_at: token.expires_at })
    }

    pub(crate) async fn console_for(&self, site: &Site, visitor: &Visitor) -> Result<SecretString> {
        let problem = if visitor.read_only {
            "Google's console is closed while the team is shut out; take read-only credentials instead".into()
        } else if Roster::of(site).await?.strangers.contains(&visitor.name) {
            format!("{} is not a Google account of this organization; take credentials instead", visitor.name)
        } else {
            return Ok(console_link(&site.id).into());
        };
        Err(CloudError::Refused(problem))
    }

    /// Goes by the project's id alone: it is never reused, and no mismatch should leave a tenant in.
    pub(crate) async fn lock(&self, site: &Site, loan: Option<&Loan>) -> Result<()> {
        let Some(prepared) = Prepared::read(site).await? else { return Ok(()) };
        let keeps_work = loan.is_some_and(|loan| loan.lease.state.holds_work());
        let identities = Identities::renew(site, loan, keeps_work).await?;
        let reader = identities.reader.as_deref();
        self.forget_grants(site).await?;

        let mut spared = self.spared.clone();
        spared.push(deny::service_agents(&prepared.name));
        let permissions = gather_qualified(&prepared.services, |service| &service.frozen);
        let close = async |reader: Option<(&str, Timestamp)>| {
            let reading = reader.and_then(|(account, _)| deny_principal(&format!("serviceAccount:{account}")));
            let spared: Vec<String> = spared.iter().cloned().chain(reading).collect();
            let rules = [deny::rule("The lease is frozen or over", deny::EVERYONE, &spared, &permissions)];
            let grants = reader.map(|(account, until)| Grants::for_reader(&prepared.services, account, until));
            let grants = grants.unwrap_or_default();
            let (denied, revoked) = tokio::join!(
                deny::ensure(&self.api, &prepared.name, deny::SHUT_OUT, &rules),
                self.grant(&site.id, &grants, |_| false),
            );
            denied.and(revoked)
        };
        let close_but_for_reader = async {
            let mut outcome = Ok(());
            if let Some((account, loan)) = reader.zip(loan) {
                let until = loan.lease.wipe_at.unwrap_or(loan.expires_at + loan.lease.terms.grace()) + TOKEN_LIFETIME;
                let made = self.ensure_account(site, account).await;
                match made.and(close(Some((account, until))).await).map_err(grant_error) {
                    Ok(_) => return Ok(()),
                    Err(passing @ CloudError::Transient(_)) => outcome = Err(passing),
                    Err(error) => tracing::warn!(project = site.id, %error, "cannot give read-only access"),
                }
            }
            // Trouble with the reader must not leave the tenant in.
            close(None).await?;
            outcome
        };
        let (closed, disabled, deleted) = tokio::join!(
            close_but_for_reader,
            self.disable_accounts(site, reader),
            self.delete_retired(site, &identities)
        );
        match closed.and(disabled).and(deleted) {
            Err(CloudError::Refused(_)) if is_deleted(&self.project(&site.id).await?) => Ok(()),
            outcome => outcome,
        }
    }

    pub(crate) async fn reopen(&self, site: &Site, loan: &Loan) -> Result<Progress<()>> {
        let prepared = Prepared::of(site).await?;
        self.check_usable(site, &self.project(&site.id).await?, Some(&loan.lease.id))?;
        // Leavers' accounts and grants go before the deny policy does.
        let (account, _) = self.let_in(site, loan, &prepared).await?;
        self.keep_budget(site, loan, &prepared).await?;
        self.enable_accounts(site).await?;
        deny::remove(&self.api, &prepared.name, deny::SHUT_OUT).await?;
        if !self.restart(site).await? {
            return Ok(Progress::pending(5, "starting what was running"));
        }
        Ok(if self.has_access(site, &account).await? {
            Progress::Done(())
        } else {
            Progress::pending(5, "waiting for access to return, which can take Google minutes")
        })
    }
}
