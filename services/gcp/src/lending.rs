//! A lease's access, from hand-over on, and its return after a freeze.

use jiff::Timestamp;
use sandlot_core::{
    Span,
    cloud::{CloudError, Credentials, Loan, Progress, Repairs, Result, Site, Visitor},
    report::Handover,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::{GcpCloud, deny, grants::Grants, identities::Identities, people::Roster, record::Prepared};

/// The longest that Google gives without an organization policy of its own.
pub const TOKEN_LIFETIME: Span = Span::hours(1);
/// Google counts a token's lifetime from when the request reaches it.
const TOKEN_MARGIN: Span = Span::seconds(5);

fn spreading<T>(since: Option<Timestamp>) -> Progress<T> {
    let waited = since.map_or(Span::ZERO, |since| Span::between(since, Timestamp::now()));
    Progress::pending((waited.as_secs() / 4).clamp(1, 15), "waiting for access to work, which can take Google minutes")
}

fn console_link(id: &str) -> String {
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
        self.check_usable(site, &project, Some(&loan.lease.id)).await?;
        tokio::try_join!(
            self.label_for(site, &project, loan),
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
        self.check_usable(site, &project, Some(&loan.lease.id)).await?;
        let moved = match self.move_back(&project, &prepared.folder).await {
            Err(mismatch @ CloudError::Mismatch(_)) => {
                // Nobody is left in a project that has no guardrails.
                self.grant(&site.id, &Grants::default(), |_| false).await?;
                return Err(mismatch);
            }
            moved => moved,
        };
        // Each part runs to its end, so that trouble with billing cannot keep somebody in.
        let (access, overrides, billing, budget) = tokio::join!(
            self.let_in(site, loan, &prepared),
            self.remove_overrides(&project.name, &site.shelf),
            self.link_billing(&site.id),
            self.keep_budget(site, loan, &prepared),
        );
        let repairs = [access?.1, moved?, overrides?, billing?, budget?].concat();
        self.label_for(site, &project, loan).await.map(|()| repairs)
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

    pub(crate) async fn reopen(&self, site: &Site, loan: &Loan) -> Result<Progress<()>> {
        let prepared = Prepared::of(site).await?;
        let project = self.project(&site.id).await?;
        self.check_usable(site, &project, Some(&loan.lease.id)).await?;
        self.place(site, &project, &prepared.folder).await?;
        // Leavers' accounts and grants go before the deny policy does.
        let (account, _) = self.let_in(site, loan, &prepared).await?;
        self.keep_budget(site, loan, &prepared).await?;
        self.enable_accounts(site).await?;
        let opened_at = self.deny_policy(site, &prepared, deny::SHUT_OUT).remove().await?;
        if !self.restart(site).await? {
            return Ok(Progress::pending(5, "starting what was running"));
        }
        Ok(if self.has_access(site, &account).await? { Progress::Done(()) } else { spreading(Some(opened_at)) })
    }
}
