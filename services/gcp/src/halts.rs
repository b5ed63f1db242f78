//! Finds what is running, each thing with the request that stops it without loss and the one that undoes that.

use std::collections::BTreeSet;

use sandlot_core::report::{Finding, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    GcpCloud,
    api::{Request, items, text},
    compute::{self, is_running, path_of, resource},
    fault::Fault,
    record::Prepared,
};

/// What would relaunch machines is stopped before them, and comes back after them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Phase {
    Scalers,
    Machines,
}

pub(crate) struct Halt {
    pub resource: Resource,
    pub phase: Phase,
    pub stop: Request,
    pub undo: Request,
}

#[derive(Default)]
pub(crate) struct Survey {
    pub halts: Vec<Halt>,
    pub findings: Vec<Finding>,
}

impl Survey {
    fn add(&mut self, resource: Resource, phase: Phase, stop: Request, undo: Request) {
        self.halts.push(Halt { resource, phase, stop, undo });
    }

    fn unlisted(&mut self, service: &str, kind: &str, fault: &Fault) {
        let resource =
            Resource { service: service.into(), kind: kind.into(), region: "global".into(), id: String::new() };
        self.findings.push(Finding {
            resource,
            why: format!("cannot be listed, so some may run on. {fault}"),
            remedy: None,
        });
    }
}

impl GcpCloud {
    pub(crate) async fn find_running(&self, id: &str, prepared: &Prepared) -> Survey {
        let mut survey = Survey::default();
        if prepared.has("compute") {
            let groups = self.listed(id, "instanceGroupManagers", &mut survey).await;
            let mut node_groups = BTreeSet::new();
            if prepared.has("container") {
                node_groups = self.survey_clusters(id, &groups, &mut survey).await;
            }
            self.survey_autoscalers(id, &mut survey).await;
            self.survey_instances(id, &groups, &node_groups, &mut survey).await;
        }
        if prepared.has("cloudsql") {
            self.survey_databases(id, &mut survey).await;
        }
        survey
    }

    async fn listed(&self, id: &str, kind: &str, survey: &mut Survey) -> Vec<Value> {
        let listing = self.aggregated(id, kind).await;
        if let Some(fault) = listing.gap {
            survey.unlisted(compute::API, kind, &fault);
        }
        listing.items
    }

    async fn survey_autoscalers(&self, id: &str, survey: &mut Survey) {
        for scaler in self.listed(id, "autoscalers", survey).await {
            let mode = scaler["autoscalingPolicy"]["mode"].as_str().unwrap_or("ON");
            let path = path_of(&scaler["selfLink"]);
            let (collection, name) = path.rsplit_once('/').unwrap_or_default();
            let set = |mode: &str| {
                let body = json!({"name": name, "autoscalingPolicy": {"mode": mode}});
                Request::patch(compute::API, collection, body).with("autoscaler", name)
            };
            if mode != "OFF" {
                survey.add(resource("Autoscaler", &scaler), Phase::Scalers, set("OFF"), set(mode));
            }
        }
    }

    /// A group recreates a VM that is stopped behind its back, with new disks, so its own are stopped through it.
    async fn survey_instances(&self, id: &str, groups: &[Value], node_groups: &BTreeSet<String>, survey: &mut Survey) {
        let mut instances = self.listed(id, "instances", survey).await;
        instances.retain(is_running);
        // A VM's metadata names its group, but the tenant can write that.
        let mut owners = Vec::new();
        for group in
            groups.iter().filter(|_| !instances.is_empty()).map(|group| path_of(&group["selfLink"])).collect::<Vec<_>>()
        {
            let listing = Request::post(compute::API, format!("{group}/listManagedInstances"), Value::Null);
            match self.api.list(listing, "managedInstances").await {
                Ok(members) => {
                    owners.extend(members.iter().map(|member| (path_of(&member["instance"]), group.clone())))
                }
                Err(fault) => survey.unlisted(compute::API, "instanceGroupManagers", &fault),
            }
        }
        // While a listing of groups or clusters fails, what may be theirs waits for the next round.
        let is_sure = !survey.findings.iter().any(|finding| {
            finding.resource.id.is_empty() && ["instanceGroupManagers", "Cluster"].contains(&&*finding.resource.kind)
        });
        for instance in &instances {
            let path = path_of(&instance["selfLink"]);
            let claims_a_group = items(&instance["metadata"]["items"]).iter().any(|item| item["key"] == "created-by");
            let (stop, undo) = match owners.iter().find(|(member, _)| *member == path) {
                Some((_, group)) if node_groups.contains(group) => continue,
                Some((_, group)) if !is_sure && group.contains("/gke-") => continue,
                Some((_, group)) => {
                    let body = json!({"instances": [instance["selfLink"]]});
                    let call = |verb| Request::post(compute::API, format!("{group}/{verb}Instances"), body.clone());
                    (call("stop"), call("start"))
                }
                None if claims_a_group && !is_sure => continue,
                None => {
                    let call = |verb| Request::post(compute::API, format!("{path}/{verb}"), Value::Null);
                    (call("stop").with("discardLocalSsd", true), call("start"))
                }
            };
            survey.add(resource("Instance", instance), Phase::Machines, stop, undo);
        }
    }

    /// Shrinks node pools to nothing, which keeps workloads and persistent volumes. Gives the pools' groups.
    async fn survey_clusters(&self, id: &str, groups: &[Value], survey: &mut Survey) -> BTreeSet<String> {
        let locations = format!("v1/projects/{id}/locations");
        let listing = self.api.send(Request::get("container", format!("{locations}/-/clusters"))).await;
        let listing = listing.inspect_err(|fault| survey.unlisted("container", "Cluster", fault)).unwrap_or_default();
        let mut node_groups = BTreeSet::new();
        for cluster in items(&listing["clusters"]) {
            let (name, location) = (text(&cluster["name"]), text(&cluster["location"]));
            let named = |kind: &str, id| Resource {
                service: "container".into(),
                kind: kind.into(),
                region: location.into(),
                id,
            };
            if cluster["autopilot"]["enabled"] == true {
                let why = "Google runs an Autopilot cluster's nodes, and they cannot be stopped".into();
                let remedy = Some("Scale its workloads to zero, or end the lease.".into());
                survey.findings.push(Finding { resource: named("Cluster", name.into()), why, remedy });
                continue;
            }
            for pool in items(&cluster["nodePools"]) {
                let pool_name = text(&pool["name"]);
                let path = format!("{locations}/{location}/clusters/{name}/nodePools/{pool_name}");
                let resource = named("NodePool", format!("{name}/{pool_name}"));
                let own: BTreeSet<String> = items(&pool["instanceGroupUrls"]).iter().map(path_of).collect();
                let sizes = groups.iter().filter(|group| own.contains(&path_of(&group["selfLink"])));
                let per_zone = sizes.filter_map(|group| group["targetSize"].as_u64()).max().unwrap_or(0);
                node_groups.extend(own);
                if pool["autoscaling"]["enabled"] == true {
                    let set =
                        |to| Request::post("container", format!("{path}:setAutoscaling"), json!({"autoscaling": to}));
                    survey.add(
                        resource.clone(),
                        Phase::Scalers,
                        set(json!({"enabled": false})),
                        set(pool["autoscaling"].clone()),
                    );
                }
                if per_zone > 0 {
                    let set = |to: u64| Request::post("container", format!("{path}:setSize"), json!({"nodeCount": to}));
                    survey.add(resource, Phase::Machines, set(0), set(per_zone));
                }
            }
        }
        node_groups
    }

    async fn survey_databases(&self, id: &str, survey: &mut Survey) {
        let instances = format!("v1/projects/{id}/instances");
        let listing = self.api.list(Request::get("sqladmin", &instances), "items").await;
        for instance in listing.inspect_err(|fault| survey.unlisted("sqladmin", "Instance", fault)).unwrap_or_default()
        {
            let (name, region) = (text(&instance["name"]), text(&instance["region"]));
            let resource = Resource {
                service: "sqladmin".into(),
                kind: "Instance".into(),
                region: region.into(),
                id: name.into(),
            };
            let set = |to| {
                Request::patch("sqladmin", format!("{instances}/{name}"), json!({"settings": {"activationPolicy": to}}))
            };
            if instance["settings"]["activationPolicy"] != "NEVER" {
                survey.add(resource, Phase::Machines, set("NEVER"), set("ALWAYS"));
            }
        }
    }
}
