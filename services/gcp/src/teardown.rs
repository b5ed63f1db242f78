//! Deletes a project, through whatever blocks that, and brings one back.

use google_cloud_gax::error::rpc::Code;
use google_cloud_resourcemanager_v3::model::Project;
use jiff::Timestamp;
use sandlot_core::{
    Lease, Span,
    cloud::{CloudError, Result, Site, Tally},
    report::{Inventory, Resource, WipeReport},
};
use serde_json::{Value, json};

use crate::{
    GcpCloud,
    api::{RESOURCE_MANAGER, Request, items, last_part, outcome, text},
    compute,
    config::deny_principal,
    fault::{Fault, Reply, Tolerant, retry},
    grants::Grants,
    inventory::{finding, global},
    record::{EXPIRY_LABEL, HOLD_LABEL, Prepared, is_deleted, lent_until},
};

/// Set once the project was seen to be deleted. After 30 days it answers 403, which proves nothing.
const SEEN_DELETED: &str = "deleted";
const CONTENTS: &str = "contents";
const SHARED_VPC_LIEN: &str = "xpn.googleapis.com";

/// Stops a worker that has lost its claim before it destroys anything.
fn check_claim(site: &Site) -> Reply<()> {
    if site.notes.is_held() { Ok(()) } else { Err(Fault::new(Code::Cancelled, "another worker took over")) }
}

/// A project that was never lent has no receipt to add to.
async fn tally(found: Option<&dyn Tally>, resource: Resource) -> Result<()> {
    let Some(found) = found else { return Ok(()) };
    found.add(vec![resource]).await
}

impl GcpCloud {
    pub(crate) async fn tear_down(
        &self,
        site: &Site,
        lease: Option<&Lease>,
        found: Option<&dyn Tally>,
    ) -> Result<WipeReport> {
        let itself = global(RESOURCE_MANAGER, "Project", &site.id);
        let mut report = WipeReport::default();
        if site.notes.read(SEEN_DELETED).await?.is_none() {
            let mut project = match self.project(&site.id).await {
                Err(fault) if !fault.is_transient() => {
                    let why = format!(
                        "cannot be read, which Google answers for a missing and a forbidden one alike. {fault}"
                    );
                    report.unknown.push(finding(itself, why, Some("Check sandlot's roles on the project's folder.")));
                    return Ok(report);
                }
                project => project?,
            };
            if !is_deleted(&project) {
                self.check_before_deleting(site, &project, lease).await?;
                self.evict(site).await?;
                self.note_contents(site).await?;
                match self.delete_project(site, &project, found).await {
                    Err(fault) if !fault.is_transient() => {
                        let remedy = "Clear what Google names; sandlot keeps trying.";
                        return Ok(WipeReport {
                            stuck: vec![finding(itself, fault, Some(remedy))],
                            ..Default::default()
                        });
                    }
                    other => other?,
                }
                project = self.project(&site.id).await?;
            }
            if !is_deleted(&project) {
                let pending = vec![finding(itself, "Google is deleting it", None)];
                return Ok(WipeReport { pending, ..Default::default() });
            }
            site.notes.put(SEEN_DELETED, &true).await?;
        }
        let contents: Option<Inventory> = site.notes.get(CONTENTS).await?;
        let is_listed = contents.as_ref().is_some_and(|contents| contents.unknown.is_empty());
        let unlisted = if is_listed { "" } else { " What it held could not be listed beforehand." };
        report.removed = contents.into_iter().flat_map(|contents| contents.resources).chain([itself]).collect();

        let budget = global("billingbudgets", "Budget", &site.id);
        let may_be_billed = lease.is_some_and(|lease| lease.started_at.is_some());
        let of_budget = if may_be_billed && self.config.late_charges > Span::ZERO {
            self.retire_budget(site).await?;
            format!("Its budget stays for {}, to report late charges.", self.config.late_charges.in_words())
        } else {
            match self.remove_budgets(site).await {
                Ok(true) => {}
                Ok(false) => report.pending.push(finding(budget, "Google is deleting it", None)),
                Err(fault) if fault.is_transient() => return Err(fault.into()),
                Err(fault) => {
                    report.stuck.push(finding(budget, fault, Some("Check sandlot's roles on the billing account.")))
                }
            }
            "The billing account lists no budget for it.".into()
        };
        report.proof = format!(
            "Google reports the project as DELETE_REQUESTED, and erases its contents after 30 days. {of_budget}{unlisted}"
        );
        Ok(report)
    }

    /// For the receipt, as a deleted project cannot be listed. The deletion is the proof, so a failure does not stop it.
    async fn note_contents(&self, site: &Site) -> Result<()> {
        if site.notes.get::<Inventory>(CONTENTS).await?.is_some_and(|noted| noted.unknown.is_empty()) {
            return Ok(());
        }
        site.notes.put(CONTENTS, &self.assets(&site.id, &[]).await).await
    }

    async fn check_before_deleting(&self, site: &Site, project: &Project, lease: Option<&Lease>) -> Result<()> {
        self.check_labels(site, project, lease.map(|lease| lease.id.as_str())).await?;
        let folder = match Prepared::read(site).await? {
            Some(prepared) => Some(prepared.folder),
            None => self.folder_of(&site.shelf).await?,
        };
        let problem = if project.labels.contains_key(HOLD_LABEL) {
            format!("has the label {HOLD_LABEL}")
        } else if let Some(promise) =
            lease.and_then(|lease| lease.still_promised(lent_until(project), Timestamp::now()))
        {
            format!("is labelled as {promise}; if the database is right, remove the label {EXPIRY_LABEL}")
        } else if Some(&project.parent) != folder.as_ref() {
            format!("is in {}, not in its template's folder", project.parent)
        } else {
            return Ok(());
        };
        Err(CloudError::Mismatch(format!("the project {} {problem}", site.id)))
    }

    /// Leaves no grant for a restored project to bring back. Deletion ends all access, so a refusal does not stop it.
    async fn evict(&self, site: &Site) -> Result<()> {
        let own_account = format!("@{}.iam.gserviceaccount.com", site.id);
        let is_tenant = |member: &str| {
            let is_person = ["user:", "group:", "domain:", "deleted:"].iter().any(|kind| member.starts_with(kind));
            let is_spared = deny_principal(member).is_some_and(|principal| self.spared.contains(&principal));
            (is_person || member.ends_with(&own_account)) && !is_spared
        };
        let locked = self.lock(site, None).await;
        let evicted = self.grant(&site.id, &Grants::default(), is_tenant).await;
        match locked.and(evicted.map_err(CloudError::from)) {
            Err(CloudError::Refused(problem)) => {
                tracing::warn!(project = site.id, problem, "deleting with grants left")
            }
            other => drop(other?),
        }
        Ok(())
    }

    async fn delete_project(&self, site: &Site, project: &Project, found: Option<&dyn Tally>) -> Reply<()> {
        // Billing goes first, so that a project whose deletion is blocked stops costing.
        if !self.billing_of(&site.id).await?.billing_account_name.is_empty() {
            check_claim(site)?;
            self.set_billing(&site.id, "").await?;
        }
        let liens = Request::get(RESOURCE_MANAGER, "v3/liens").with("parent", &project.name);
        for lien in self.api.list(liens, "liens").await? {
            check_claim(site)?;
            tally(found, global(RESOURCE_MANAGER, "Lien", last_part(text(&lien["name"])))).await?;
            if lien["origin"] == SHARED_VPC_LIEN {
                self.disable_shared_vpc(&site.id).await?;
            }
            let request = Request::delete(RESOURCE_MANAGER, format!("v3/{}", text(&lien["name"])));
            self.api.send(request).await.unless(Code::NotFound)?;
        }
        let delete = async || {
            check_claim(site)?;
            let operation = retry(|| self.api.projects.delete_project().set_name(&project.name).send()).await?;
            self.api.follow(RESOURCE_MANAGER, "v3", operation).await.map(drop)
        };
        match delete().await {
            Err(blocked) if blocked.code == Code::FailedPrecondition => {
                match self.delete_endpoints(site, found).await {
                    Ok(true) => delete().await,
                    Err(fault) if fault.is_transient() => Err(fault),
                    _ if is_deleted(&self.project(&site.id).await?) => Ok(()),
                    _ => Err(blocked),
                }
            }
            other => other,
        }
    }

    async fn disable_shared_vpc(&self, id: &str) -> Reply<()> {
        let host = format!("compute/v1/projects/{id}");
        let call = async |verb: &str, body: Value| {
            let operation = self.api.send(Request::post(compute::API, format!("{host}/{verb}"), body)).await?;
            let wait = format!("{host}/global/operations/{}/wait", text(&operation["name"]));
            let operation = self.api.send(Request::post(compute::API, wait, Value::Null)).await?;
            outcome(&operation).unwrap_or(Err(Fault::new(Code::DeadlineExceeded, "Shared VPC is still being disabled")))
        };
        for page in self.api.pages(Request::get(compute::API, format!("{host}/getXpnResources"))).await? {
            for attached in items(&page["resources"]) {
                call("disableXpnResource", json!({"xpnResource": attached})).await?;
            }
        }
        call("disableXpnHost", Value::Null).await.map(drop)
    }

    /// Gives whether there were any Cloud Endpoints services.
    async fn delete_endpoints(&self, site: &Site, found: Option<&dyn Tally>) -> Reply<bool> {
        let api = "servicemanagement";
        let services =
            self.api.list(Request::get(api, "v1/services").with("producerProjectId", &site.id), "services").await?;
        for name in services.iter().map(|service| text(&service["serviceName"])) {
            check_claim(site)?;
            tally(found, global(api, "ManagedService", name)).await?;
            if let Some(operation) =
                self.api.send(Request::delete(api, format!("v1/services/{name}"))).await.unless(Code::NotFound)?
            {
                self.api.finish(api, "v1", operation).await?;
            }
        }
        Ok(!services.is_empty())
    }

    pub(crate) async fn undelete(&self, site: &Site) -> Result<String> {
        let project = self.project(&site.id).await.map_err(|fault| match fault.is_unseen() {
            true => CloudError::Refused(format!("Google no longer shows {}; it keeps one for 30 days", site.id)),
            false => fault.into(),
        })?;
        self.check_ours(site, &project)?;
        site.notes.write(SEEN_DELETED, Value::Null).await?;
        if is_deleted(&project) {
            let restore = || async {
                if is_deleted(&self.project(&site.id).await?) {
                    let operation = self.api.projects.undelete_project().set_name(&project.name).send().await?;
                    self.api.finish(RESOURCE_MANAGER, "v3", operation).await?;
                }
                Reply::Ok(())
            };
            retry(restore).await?;
        }
        self.evict(site).await?;
        if let Some(prepared) = Prepared::read(site).await? {
            // The deletion may have gone ahead with no deny policy.
            self.close_door(None, site, &prepared).await?;
        }
        Ok(format!(
            "{id} is back, closed to its team and with no billing account, so it costs nothing. To read it, be one of \
             gcp.trusted_principals and run `gcloud billing projects link {id} --billing-account {account}`; nothing \
             then limits its spend. Services may take 36 hours to return. Cloud Storage objects, Pub/Sub messages and \
             VMs with their disks may be lost for good.",
            id = site.id,
            account = self.config.billing_account,
        ))
    }
}
