//! Lends GCP projects.
//!
//! Each template has a folder, and its guardrails sit there. A project is made in that folder, lent once and deleted.

mod api;
mod bills;
mod budgets;
mod compute;
mod config;
mod creation;
mod databases;
mod deny;
mod diagnosis;
mod fault;
mod folders;
mod freeze;
mod grants;
mod guardrails;
mod halts;
mod identities;
mod inventory;
mod lending;
mod people;
mod pool;
mod prices;
mod record;
mod shutting;
mod sign_in;
mod teardown;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use jiff::civil::Date;
use sandlot_core::{
    Cloud, Invalid, Lease,
    cloud::{
        Bill, Check, CloudError, Context, Credentials, Loan, Notebook, Profile, Progress, Reading, Repairs, Result,
        Sighting, Site, Tally, Visitor,
    },
    report::{Explanation, Finding, Guardrails, Handover, Inventory, Snippet, WipeReport},
};
use secrecy::SecretString;
use serde_json::{Value, json};

pub use self::config::Config;
use self::{api::Api, guardrails::Plan, record::Prepared};

pub struct GcpCloud {
    config: Config,
    profile: Profile,
    installation: String,
    plans: BTreeMap<String, Plan>,
    /// sandlot and the trusted principals, as deny policies name them.
    spared: Vec<String>,
    api: Api,
    notes: Arc<dyn Notebook>,
    machine_types: tokio::sync::Mutex<HashMap<String, Value>>,
}

impl GcpCloud {
    /// Checks the configuration and the templates. Makes no call to Google.
    pub async fn new(config: Config, context: Context) -> Result<Self, Invalid> {
        let config = config.checked().map_err(|mistake| mistake.under("gcp"))?;
        let mut plans = BTreeMap::new();
        for (name, template) in &context.templates {
            let plan = Plan::new(template, &config, &context.installation);
            plans.insert(name.clone(), plan.map_err(|mistake| mistake.under(&format!("templates.{name}")))?);
        }
        let policies: BTreeMap<_, _> = plans.iter().map(|(name, plan)| (name, &plan.policies)).collect();
        let shared = json!([config.folder, config.billing_account, config.project, policies]);
        let api = Api::new(config.endpoint.clone()).await;
        let api =
            api.map_err(|error| Invalid::new("gcp", format!("cannot build a client: {}", fault::in_full(&*error))))?;
        Ok(Self {
            profile: Profile {
                name: "gcp".into(),
                label: "GCP".into(),
                noun: "project".into(),
                pool_size: config.pool_size,
                max_sandboxes: config.max_projects,
                max_per_team: config.max_per_team,
                reuse: None,
                billing_interval: config.billing_interval,
                fingerprint: guardrails::digest(&shared.to_string()),
            },
            spared: config.spared()?,
            config,
            installation: context.installation,
            plans,
            api,
            notes: context.notes,
            machine_types: Default::default(),
        })
    }

    fn billing_account(&self) -> String {
        format!("billingAccounts/{}", self.config.billing_account)
    }
}

#[async_trait]
impl Cloud for GcpCloud {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn shelf(&self, template: &str) -> String {
        template.into()
    }

    fn guardrails(&self, template: &str) -> Guardrails {
        self.plans.get(template).map(Plan::guardrails).unwrap_or_default()
    }

    fn explain(&self, template: &str, question: &str) -> Option<Explanation> {
        self.plans.get(template)?.explain(question)
    }

    fn snippets(&self, lease: &Lease) -> Vec<Snippet> {
        let Some(project) = &lease.sandbox_id else { return Vec::new() };
        let snippet = |title: &str, text| Snippet { title: title.into(), text };
        vec![
            snippet("gcloud, signed in as yourself", format!("gcloud config set project {project}")),
            snippet("gcloud and Terraform, with a token for an hour", format!("eval \"$(sandlot env {})\"", lease.id)),
            snippet("The token as JSON", format!("sandlot credentials {}", lease.id)),
        ]
    }

    async fn set_up(&self) -> Result<Progress<Repairs>> {
        let (folders, billing, topic, prices, swept) = tokio::join!(
            self.set_up_folders(),
            self.check_billing_account(),
            self.keep_topic(),
            self.refresh_prices(),
            self.sweep_budgets(),
        );
        if let Err(error) = swept {
            tracing::warn!(%error, "cannot delete the budgets of ended leases; the next check tries again");
        }
        if let Err(error) = prices {
            tracing::warn!(%error, "cannot read prices; the last ones stand, and those missing are guessed");
        }
        let topic = billing.and(topic)?;
        Ok(match folders? {
            Progress::Done(repairs) => Progress::Done([repairs, topic].concat()),
            pending => pending,
        })
    }

    async fn create(&self, site: &Site) -> Result<Progress<String>> {
        self.create_project(site).await
    }

    async fn prepare(&self, site: &Site) -> Result<Progress<Repairs>> {
        self.prepare_project(site).await
    }

    async fn lend(&self, site: &Site, loan: &Loan) -> Result<Progress<Handover>> {
        self.lend_project(site, loan).await
    }

    async fn amend(&self, site: &Site, loan: &Loan) -> Result<Repairs> {
        self.amend_lease(site, loan).await
    }

    async fn credentials(&self, site: &Site, loan: &Loan, visitor: &Visitor) -> Result<Credentials> {
        self.token_for(site, loan, visitor).await
    }

    async fn console(&self, site: &Site, _loan: &Loan, visitor: &Visitor) -> Result<SecretString> {
        self.console_for(site, visitor).await
    }

    async fn inventory(&self, site: &Site) -> Result<Inventory> {
        Ok(self.assets(&site.id, &[]).await)
    }

    async fn meter(&self, site: &Site, _loan: &Loan) -> Result<Reading> {
        let (prepared, mut reading) = (Prepared::of(site).await?, Reading::default());
        if prepared.has("compute") {
            self.meter_machines(&site.id, &mut reading).await?;
        }
        if prepared.has("cloudsql") {
            self.meter_databases(&site.id, &mut reading).await;
        }
        Ok(reading)
    }

    async fn bills(&self, _sandbox_ids: &[String], _since: Date) -> Result<Vec<Bill>> {
        self.pull_bills().await
    }

    async fn shut_out(&self, site: &Site, loan: &Loan) -> Result<()> {
        self.lock(site, Some(loan)).await
    }

    async fn stop(&self, site: &Site, _loan: &Loan) -> Result<Vec<Finding>> {
        self.stop_all(site).await
    }

    async fn thaw(&self, site: &Site, loan: &Loan) -> Result<Progress<()>> {
        self.reopen(site, loan).await
    }

    async fn wipe(&self, site: &Site, lease: Option<&Lease>, found: &dyn Tally) -> Result<WipeReport> {
        self.tear_down(site, lease, Some(found)).await
    }

    async fn hold(&self, site: &Site, held: bool) -> Result<()> {
        let project = self.project(&site.id).await?;
        if record::is_deleted(&project) {
            return Ok(());
        }
        self.check_ours(site, &project)?;
        Ok(self.label(&project, &[(record::HOLD_LABEL, held.then_some("true"))]).await?)
    }

    async fn close(&self, site: &Site) -> Result<Progress<()>> {
        let mut site = site.clone();
        if site.id.is_empty() {
            match self.abandon_creation(&site).await? {
                Progress::Done(Some(id)) => site.id = id,
                Progress::Done(None) => return Ok(Progress::Done(())),
                Progress::Pending { after, note } => return Ok(Progress::Pending { after, note }),
            }
        }
        let report = self.tear_down(&site, None, None).await?;
        match (report.is_clean(), report.is_stuck()) {
            (true, _) => Ok(Progress::Done(())),
            (_, true) => Err(CloudError::Refused(report.trouble())),
            _ => Ok(Progress::pending(5, report.trouble())),
        }
    }

    async fn survey(&self) -> Result<Vec<Sighting>> {
        let in_use = self.own_projects().await?.into_iter().filter(|project| !record::is_deleted(project));
        let sightings = in_use.map(|mut project| Sighting {
            key: project.labels.remove(record::KEY_LABEL),
            lent_until: record::lent_until(&project),
            lease: project.labels.remove(record::LEASE_LABEL),
            id: project.project_id,
        });
        Ok(sightings.collect())
    }

    async fn diagnose(&self, spare: Option<&Site>) -> Vec<Check> {
        self.run_checks(spare).await
    }

    async fn restore(&self, site: &Site) -> Result<String> {
        self.undelete(site).await
    }
}
