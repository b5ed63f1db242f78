//! Empties a bucket of any size in bounded memory: each page of versions becomes one delete while the next is read.

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::{CallError, Client, Fault};

/// Deletes in flight. S3 takes 3,500 keys a second under one prefix, and a page holds 1,000.
const PAGES_AT_ONCE: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Version {
    key: String,
    id: Option<String>,
}

struct Bucket<'a> {
    client: &'a Client,
    region: &'a str,
    name: &'a str,
}

pub(super) async fn empty(client: &Client, region: &str, name: &str) -> Result<(), CallError> {
    let bucket = &Bucket { client, region, name };
    let pages = stream::try_unfold(Some(json!({})), move |marker| async move {
        let Some(marker) = marker else { return Ok(None) };
        bucket.page(marker).await.map(Some)
    });
    // A version that refuses must not save the rest, so the first refusal waits for the end.
    let deletes = pages.map_ok(|versions| bucket.delete(versions)).try_buffer_unordered(PAGES_AT_ONCE).boxed();
    let refusal = deletes.try_fold(None, |first, refusal| std::future::ready(Ok(first.or(refusal)))).await?;
    refusal.map_or(Ok(()), Err)
}

impl Bucket<'_> {
    async fn call(&self, operation: &str, mut params: Value) -> Result<Value, CallError> {
        params["Bucket"] = self.name.into();
        params["ExpectedBucketOwner"] = self.client.account().into();
        self.client.call("s3", self.region, operation, params).await
    }

    /// A page, and the marker of the next. Keys come URL-encoded, as XML cannot carry them all.
    async fn page(&self, marker: Value) -> Result<(Vec<Version>, Option<Value>), CallError> {
        let is_directory = self.name.ends_with("--x-s3");
        let operation = if is_directory { "ListObjectsV2" } else { "ListObjectVersions" };
        let mut params = marker.clone();
        params["EncodingType"] = "url".into();
        let page = self.call(operation, params).await?;
        let key = |text: &Value| {
            let text = text.as_str()?;
            let is_encoded = page["EncodingType"] == "url";
            Some(if is_encoded {
                percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into()
            } else {
                text.to_owned()
            })
        };
        let listed =
            ["Versions", "DeleteMarkers", "Contents"].into_iter().filter_map(|list| page[list].as_array()).flatten();
        let version =
            |one: &Value| Some(Version { key: key(&one["Key"])?, id: one["VersionId"].as_str().map(str::to_owned) });
        let next = (page["IsTruncated"] == true).then(|| match is_directory {
            true => json!({"ContinuationToken": page["NextContinuationToken"]}),
            false => {
                let version = page["NextVersionIdMarker"].as_str().filter(|id| !id.is_empty());
                json!({"KeyMarker": key(&page["NextKeyMarker"]), "VersionIdMarker": version})
            }
        });
        if next == Some(marker) {
            return Err(CallError::new(Fault::Unavailable, "the listing repeats a page").during(operation));
        }
        Ok((listed.filter_map(version).collect(), next))
    }

    /// Gives the first refusal of a single version. A failure of the whole call is an error.
    async fn delete(&self, versions: Vec<Version>) -> Result<Option<CallError>, CallError> {
        let refused = self.send(versions, false).await?;
        let is_locked =
            |error: &CallError| error.fault == Fault::Denied || error.message.to_lowercase().contains("lock");
        let (locked, others): (Vec<_>, Vec<_>) = refused.into_iter().partition(|(_, error)| is_locked(error));
        if locked.is_empty() || self.call("GetObjectLockConfiguration", json!({})).await.is_err() {
            return Ok(locked.into_iter().chain(others).next().map(|(_, error)| error));
        }
        let locked: Vec<_> = locked.into_iter().map(|(version, _)| version).collect();
        let lift = |one: &Version| json!({"Key": one.key, "VersionId": one.id, "LegalHold": {"Status": "OFF"}});
        // Whatever is not lifted shows in the next delete.
        join_all(locked.iter().map(|one| self.call("PutObjectLegalHold", lift(one)))).await;
        let Some((version, error)) = self.send(locked, true).await?.into_iter().next() else {
            return Ok(others.into_iter().next().map(|(_, error)| error));
        };
        let reply = self.call("GetObjectRetention", json!({"Key": version.key, "VersionId": version.id})).await;
        Ok(Some(match &reply.unwrap_or_default()["Retention"] {
            retention if retention["Mode"] == "COMPLIANCE" => {
                let until = retention["RetainUntilDate"].as_str().unwrap_or("its date");
                CallError::answered(200, "ComplianceLock", &format!("{} is locked until {until}", version.key))
            }
            _ => error,
        }))
    }

    async fn send(&self, versions: Vec<Version>, bypass: bool) -> Result<Vec<(Version, CallError)>, CallError> {
        // S3 refuses the bypass header on a bucket without Object Lock.
        let bypass = bypass.then_some(true);
        let fits_xml =
            |key: &str| key.chars().all(|c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..));
        let (batch, singles): (Vec<_>, Vec<_>) = versions.into_iter().partition(|one| fits_xml(&one.key));
        let alone = |one: &Version| json!({"Key": one.key, "VersionId": one.id, "BypassGovernanceRetention": bypass});
        let replies = join_all(singles.iter().map(|one| self.call("DeleteObject", alone(one)))).await;
        let mut refused: Vec<_> =
            singles.into_iter().zip(replies).filter_map(|(one, reply)| Some((one, reply.err()?))).collect();
        for batch in batch.chunks(1000) {
            let objects: Value = batch.iter().map(|one| json!({"Key": one.key, "VersionId": one.id})).collect();
            let mut params = json!({"Delete": {"Quiet": true}, "BypassGovernanceRetention": bypass});
            params["Delete"]["Objects"] = objects;
            for failure in self.call("DeleteObjects", params).await?["Errors"].as_array().into_iter().flatten() {
                let text = |name: &str| failure[name].as_str().unwrap_or_default();
                let error = CallError::answered(200, text("Code"), &format!("{} ({})", text("Message"), text("Key")));
                // Trying again without the version's id would only add a delete marker.
                let is_meant = |one: &&Version| {
                    one.key == text("Key")
                        && failure["VersionId"].as_str().is_none_or(|id| one.id.as_deref() == Some(id))
                };
                refused.extend(
                    batch.iter().filter(is_meant).map(|one| (one.clone(), error.clone().during("DeleteObjects"))),
                );
            }
        }
        refused.retain(|(_, error)| !error.is_not_found());
        Ok(refused.into_iter().unique_by(|(version, _)| version.clone()).collect())
    }
}
