//! Acting inside a member account, as its admin role.

use std::collections::BTreeSet;

use aws_config::sts::AssumeRoleProvider;
use aws_sdk_iam::config::{IdentityCache, ProvideCredentials};
use sandlot_core::cloud::{Loan, Result, Site};
use sandlot_guardrails::roles;
use sandlot_nuke::{Client, Scope};

use crate::{
    AwsCloud,
    baseline::BASELINE,
    failure::{During, Failure},
    roles::{Roles, role_arn},
};

/// A note: the regions that the present lease has ever been allowed.
pub const REGIONS: &str = "regions";
pub const SESSION_NAME: &str = "sandlot";

/// Kept for each account, with its session, connections and pace.
#[derive(Clone)]
pub struct Member {
    iam: aws_sdk_iam::Client,
    cleaner: Client,
}

impl AwsCloud {
    async fn member(&self, site: &Site) -> Member {
        if let Some(member) = self.members().get(&site.id) {
            return member.clone();
        }
        let session = AssumeRoleProvider::builder(role_arn(&site.id, roles::ADMIN)).session_name(SESSION_NAME);
        let member = Member {
            iam: self.iam_as(session.configure(&self.sdk).build().await),
            cleaner: Client::assume(&self.sdk, &site.id, roles::ADMIN).await,
        };
        self.members().entry(site.id.clone()).or_insert(member).clone()
    }

    pub(crate) fn forget(&self, site: &Site) {
        self.members().remove(&site.id);
    }

    pub(crate) fn iam_as(&self, session: impl ProvideCredentials + 'static) -> aws_sdk_iam::Client {
        let config = aws_sdk_iam::config::Builder::from(&self.sdk).identity_cache(IdentityCache::lazy().build());
        aws_sdk_iam::Client::from_conf(config.credentials_provider(session).build())
    }

    pub(crate) async fn iam(&self, site: &Site) -> aws_sdk_iam::Client {
        self.member(site).await.iam
    }

    /// It changes nothing once the worker has lost its claim.
    pub(crate) async fn cleaner(&self, site: &Site) -> Client {
        let notes = site.notes.clone();
        self.member(site).await.cleaner.fenced(move || notes.is_held())
    }

    /// As [`Self::cleaner`], with somebody else's keys.
    pub(crate) fn client_as(&self, site: &Site, session: impl ProvideCredentials + 'static) -> Client {
        let notes = site.notes.clone();
        Client::new(&self.sdk, &site.id, session).fenced(move || notes.is_held())
    }

    pub(crate) async fn try_admin(&self, site: &Site) -> Result<(), Failure> {
        let request = self.sts.assume_role().role_arn(role_arn(&site.id, roles::ADMIN)).role_session_name(SESSION_NAME);
        request.send().await.during("sts:AssumeRole").map(drop)
    }

    /// All of the account but what is the organization's or sandlot's.
    pub(crate) async fn scope(&self, site: &Site) -> Result<Scope> {
        let own = Roles::read(site).await?.into_iter().flat_map(|roles| roles.names());
        let protected = own.map(|name| role_arn(&site.id, &name)).chain(self.kept.iter().cloned()).collect();
        Ok(Scope { baseline: site.notes.get(BASELINE).await?, protected, ..Scope::default() })
    }

    /// The default one comes first.
    pub(crate) fn regions_of(&self, template: &str) -> &[String] {
        self.policies.get(template).map_or(&self.config.regions, |policies| policies.regions())
    }

    /// Where the tenant can have started something, even if the template has been narrowed since.
    pub(crate) async fn regions_used(&self, site: &Site, loan: &Loan) -> Result<BTreeSet<String>> {
        let mut regions: BTreeSet<String> = site.notes.get(REGIONS).await?.unwrap_or_default();
        regions.extend(self.regions_of(&loan.lease.template).iter().cloned());
        Ok(regions)
    }

    /// Narrow enough to look through each minute.
    pub(crate) async fn lease_scope(&self, site: &Site, loan: &Loan) -> Result<Scope> {
        let regions = self.regions_used(site, loan).await?.into_iter().collect();
        Ok(Scope { regions: Some(regions), ..self.scope(site).await? })
    }
}
