//! The two records of a project: sandlot's note, and the labels and place that it has in the cloud.

use google_cloud_resourcemanager_v3::model::{Project, project::State};
use google_cloud_wkt::FieldMask;
use sandlot_core::cloud::{CloudError, Repairs, Result, Site};
use serde::{Deserialize, Serialize};

use crate::{
    GcpCloud,
    api::RESOURCE_MANAGER,
    fault::{Reply, retry},
};

pub const INSTALLATION_LABEL: &str = "sandlot-installation";
pub const KEY_LABEL: &str = "sandlot-key";
pub const TEMPLATE_LABEL: &str = "sandlot-template";
pub const LEASE_LABEL: &str = "sandlot-lease";
pub const TEAM_LABEL: &str = "sandlot-team";
pub const HOLD_LABEL: &str = "sandlot-hold";

/// What a project was prepared with. A lease goes by this, as its template may change or leave.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prepared {
    /// `projects/NUMBER`.
    pub name: String,
    /// `folders/NUMBER`.
    pub folder: String,
    pub services: Vec<String>,
}

impl Prepared {
    const NOTE: &str = "prepared";

    pub async fn read(site: &Site) -> Result<Option<Self>> {
        site.notes.get(Self::NOTE).await
    }

    pub async fn of(site: &Site) -> Result<Self> {
        Self::read(site).await?.ok_or_else(|| CloudError::Refused(format!("{} was never prepared", site.id)))
    }

    pub async fn write(&self, site: &Site) -> Result<()> {
        site.notes.put(Self::NOTE, self).await
    }

    pub fn has(&self, service: &str) -> bool {
        self.services.iter().any(|name| name == service)
    }
}

pub(crate) fn is_deleted(project: &Project) -> bool {
    project.state == State::DeleteRequested
}

impl GcpCloud {
    pub(crate) async fn project(&self, id: &str) -> Reply<Project> {
        retry(|| self.api.projects.get_project().set_name(format!("projects/{id}")).send()).await
    }

    pub(crate) fn is_ours(&self, site: &Site, project: &Project) -> bool {
        project.labels.get(INSTALLATION_LABEL) == Some(&self.installation)
            && project.labels.get(KEY_LABEL) == Some(&site.key)
    }

    /// `lease` is the one that should have the project. Its label is missing where lending stopped early.
    pub(crate) fn check_labels(&self, site: &Site, project: &Project, lease: Option<&str>) -> Result<()> {
        let problem = match project.labels.get(LEASE_LABEL).zip(lease) {
            _ if !self.is_ours(site, project) => {
                format!("lacks the labels {INSTALLATION_LABEL}={} and {KEY_LABEL}={}", self.installation, site.key)
            }
            Some((labelled, lease)) if labelled != lease => format!("is labelled for lease {labelled}, not {lease}"),
            _ => return Ok(()),
        };
        Err(CloudError::Mismatch(format!("the project {} {problem}", site.id)))
    }

    /// As [`Self::check_labels`], for a project that must be in use.
    pub(crate) fn check_usable(&self, site: &Site, project: &Project, lease: Option<&str>) -> Result<()> {
        if is_deleted(project) {
            return Err(CloudError::Mismatch(format!("somebody deleted the project {}", site.id)));
        }
        self.check_labels(site, project, lease)
    }

    /// Sets labels, or removes those with no value. Starts from `project`, and reads it again after a conflict.
    pub(crate) async fn label(&self, project: &Project, changes: &[(&str, Option<&str>)]) -> Reply<()> {
        let mut first = Some(project.clone());
        let attempt = |known: Option<Project>| async move {
            let current = match known {
                Some(current) => current,
                None => self.project(&project.project_id).await?,
            };
            let mut labels = current.labels.clone();
            for (key, value) in changes {
                match value {
                    Some(value) => labels.insert(key.to_string(), value.to_string()),
                    None => labels.remove(*key),
                };
            }
            if labels == current.labels {
                return Ok(());
            }
            let changed = Project::new().set_name(current.name).set_etag(current.etag).set_labels(labels);
            let update = self.api.projects.update_project().set_project(changed);
            let operation = update.set_update_mask(FieldMask::default().set_paths(["labels"])).send().await?;
            self.api.finish(RESOURCE_MANAGER, "v3", operation).await.map(drop)
        };
        retry(|| attempt(first.take())).await
    }

    /// Puts the project back under its folder's policies.
    pub(crate) async fn place(&self, site: &Site, project: &Project, folder: &str) -> Result<Repairs> {
        let mut repairs = Vec::new();
        if project.parent != folder {
            let request = self.api.projects.move_project().set_name(&project.name).set_destination_parent(folder);
            self.api.finish(RESOURCE_MANAGER, "v3", retry(|| request.clone().send()).await?).await?;
            repairs.push(format!("Moved the project back from {} to {folder}.", project.parent));
        }
        repairs.extend(self.remove_overrides(&project.name, &site.shelf).await?);
        Ok(repairs)
    }
}
