//! IAM deny policies, which outweigh every grant, those on single buckets and datasets included.

use google_cloud_gax::error::rpc::Code;
use serde_json::{Value, json};

use crate::{
    api::{Api, Request, same},
    fault::{Fault, Reply, Tolerant, retry},
};

/// On each template's folder.
pub const GUARDRAILS: &str = "sandlot-guardrails";
/// On a project whose tenant is shut out.
pub const SHUT_OUT: &str = "sandlot-shut-out";
pub const EVERYONE: &str = "principalSet://goog/public:all";

/// Google's own accounts, which keep things such as disk encryption working.
pub fn service_agents(of: &str) -> String {
    format!("principalSet://cloudresourcemanager.googleapis.com/{of}/type/ServiceAgent")
}

pub fn rule(description: &str, denied: &str, spared: &[String], permissions: &[String]) -> Value {
    json!({
        "description": description,
        "denyRule": {"deniedPrincipals": [denied], "exceptionPrincipals": spared, "deniedPermissions": permissions},
    })
}

fn collection(resource: &str) -> String {
    format!("v2/policies/cloudresourcemanager.googleapis.com%2F{}/denypolicies", resource.replace('/', "%2F"))
}

/// Gives whether anything had to change.
pub async fn ensure(api: &Api, resource: &str, id: &str, rules: &[Value]) -> Reply<bool> {
    let collection = collection(resource);
    match retry(|| write(api, &collection, id, rules)).await {
        Ok(Some(operation)) => api.finish("iam", "v2", operation).await.map(|_| true),
        Ok(None) => Ok(false),
        Err(fault) if fault.code == Code::AlreadyExists => {
            Err(Fault::new(Code::Aborted, format!("the deny policy {id} is still being created")))
        }
        Err(fault) => Err(fault),
    }
}

/// Gives the operation, where a change was needed.
async fn write(api: &Api, collection: &str, id: &str, rules: &[Value]) -> Reply<Option<Value>> {
    let path = format!("{collection}/{id}");
    let request = match api.send(Request::get("iam", &path)).await.unless(Code::NotFound)? {
        Some(policy) if same(&policy["rules"], &json!(rules)) => return Ok(None),
        Some(policy) => Request::put("iam", path, json!({"displayName": id, "etag": policy["etag"], "rules": rules})),
        None => Request::post("iam", collection, json!({"displayName": id, "rules": rules})).with("policyId", id),
    };
    api.once(&request).await.map(Some)
}

pub async fn remove(api: &Api, resource: &str, id: &str) -> Reply<()> {
    let request = Request::delete("iam", format!("{}/{id}", collection(resource)));
    if let Some(operation) = api.send(request).await.unless(Code::NotFound)? {
        api.finish("iam", "v2", operation).await?;
    }
    Ok(())
}
