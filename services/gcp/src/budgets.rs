//! A budget for each lease, and the spend that budgets report through Pub/Sub. Their API gives none.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use google_cloud_gax::error::rpc::Code;
use jiff::Timestamp;
use sandlot_core::{
    Money, Span,
    cloud::{Bill, Loan, Repairs, Result, Site},
    spend::day_of,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    GcpCloud,
    api::{Request, exchange, items, last_part, same, text},
    fault::{Fault, Reply, Tolerant, retry},
    record::Prepared,
};

const API: &str = "billingbudgets";
/// The account that Cloud Billing publishes as.
const PUBLISHER: &str = "serviceAccount:billing-budget-alert@system.gserviceaccount.com";
const WRITTEN: &str = "budget";
const TOTALS: &str = "totals";
pub const TOPIC_MADE: &str = "topic";
/// A pull stays open while there is no message.
const PULL_WAIT: Duration = Duration::from_secs(5);
const PULL_SIZE: usize = 1_000;
/// A figure is reported for this long after its message is acknowledged, in case the process dies in between.
const REPEATED_FOR: Span = Span::hours(1);

#[derive(Serialize, Deserialize)]
struct Total {
    amount: Money,
    heard_at: Timestamp,
}

/// Messages name only the budget, so a note of this name holds its lease.
fn lease_note(budget_id: &str) -> String {
    format!("budget:{budget_id}")
}

/// The server picks a budget's id, so this is how one is found after a lost reply.
fn display_name(site: &Site) -> String {
    format!("sandlot lease in {}", site.id)
}

/// The budget's id and its spend so far.
fn reported(message: &Value) -> Option<(&str, Money)> {
    let data: Value = serde_json::from_slice(&BASE64_STANDARD.decode(text(&message["data"])).ok()?).ok()?;
    let cost = data["costAmount"].as_f64().filter(|_| data["currencyCode"] == "USD")?;
    Some((message["attributes"]["budgetId"].as_str()?, Money::from_f64(cost)))
}

impl GcpCloud {
    pub(crate) fn topic(&self) -> String {
        format!("projects/{}/topics/sandlot-{}-budgets", self.config.project, self.installation)
    }

    pub(crate) fn subscription(&self) -> String {
        self.topic().replace("/topics/", "/subscriptions/")
    }

    /// A broken topic fails silently, so each part is checked.
    pub(crate) async fn keep_topic(&self) -> Result<Repairs> {
        let (topic, subscription) = (format!("v1/{}", self.topic()), format!("v1/{}", self.subscription()));
        let find = async |path| self.api.send(Request::get("pubsub", path)).await.unless(Code::NotFound);
        let make =
            async |path, body| self.api.send(Request::put("pubsub", path, body)).await.unless(Code::AlreadyExists);
        let mut repairs = Vec::new();
        if find(&topic).await?.is_none() {
            make(&topic, json!({})).await?;
            repairs.push("Made the topic for budget messages again.".into());
        }
        if find(&subscription).await?.is_none_or(|found| found["topic"] != self.topic()) {
            // One whose topic was deleted stays cut off from a new topic of the same name.
            self.api.send(Request::delete("pubsub", &subscription)).await.unless(Code::NotFound)?;
            make(&subscription, json!({"topic": self.topic(), "ackDeadlineSeconds": 30, "expirationPolicy": {}}))
                .await?;
            repairs.push("Made the subscription to budget messages again.".into());
        }
        if retry(|| self.admit_publisher(&topic)).await? {
            repairs.push("Let Cloud Billing publish budget messages again.".into());
        }
        if self.notes.get(TOPIC_MADE).await? != Some(self.topic()) {
            self.notes.put(TOPIC_MADE, &self.topic()).await?;
            repairs.clear();
        }
        Ok(repairs)
    }

    async fn admit_publisher(&self, topic: &str) -> Reply<bool> {
        let read = Request::get("pubsub", format!("{topic}:getIamPolicy")).with("options.requestedPolicyVersion", 3);
        let mut policy = self.api.send(read).await?;
        let mut bindings = items(&policy["bindings"]).to_vec();
        let role = "roles/pubsub.publisher";
        if bindings
            .iter()
            .any(|binding| binding["role"] == role && items(&binding["members"]).contains(&json!(PUBLISHER)))
        {
            return Ok(false);
        }
        bindings.push(json!({"role": role, "members": [PUBLISHER]}));
        policy["bindings"] = bindings.into();
        self.api.once(&Request::post("pubsub", format!("{topic}:setIamPolicy"), json!({"policy": policy}))).await?;
        Ok(true)
    }

    fn budget_for(&self, site: &Site, loan: &Loan, prepared: &Prepared) -> Value {
        // Periods run on Pacific time. With no end, the budget never resets and never goes silent.
        let start = day_of(loan.lease.created_at - Span::days(1));
        let micros = loan.lease.budget.micros();
        let mut amount = json!({"currencyCode": "USD"});
        if micros >= 1_000_000 {
            amount["units"] = (micros / 1_000_000).to_string().into();
        }
        if micros % 1_000_000 > 0 {
            amount["nanos"] = (micros % 1_000_000 * 1_000).into();
        }
        json!({
            "displayName": display_name(site),
            "amount": {"specifiedAmount": amount},
            "budgetFilter": {
                "projects": [prepared.name],
                "creditTypesTreatment": "EXCLUDE_ALL_CREDITS",
                "customPeriod": {"startDate": {"year": start.year(), "month": start.month(), "day": start.day()}},
            },
            "notificationsRule": {"pubsubTopic": self.topic(), "schemaVersion": "1.0", "disableDefaultIamRecipients": true},
            "ownershipScope": "BILLING_ACCOUNT",
        })
    }

    fn budgets(&self) -> String {
        format!("v1/{}/budgets", self.billing_account())
    }

    async fn budgets_of(&self, site: &Site, listing: Request) -> Reply<Vec<Value>> {
        let mut budgets = self.api.list(listing.with("pageSize", 100), "budgets").await?;
        budgets.retain(|budget| budget["displayName"] == display_name(site));
        Ok(budgets)
    }

    async fn delete_budget(&self, budget: &Value) -> Reply<()> {
        let request = Request::delete(API, format!("v1/{}", text(&budget["name"])));
        self.api.send(request).await.unless(Code::NotFound).map(drop)
    }

    /// Makes the lease have exactly one budget, of its present amount.
    pub(crate) async fn keep_budget(&self, site: &Site, loan: &Loan, prepared: &Prepared) -> Result<Repairs> {
        let wanted = self.budget_for(site, loan, prepared);
        let fields = ["amount", "budgetFilter", "notificationsRule", "ownershipScope"];
        let attempt = || async {
            let found = self.budgets_of(site, Request::get(API, self.budgets()).with("scope", &prepared.name)).await?;
            for extra in found.iter().skip(1) {
                self.delete_budget(extra).await?;
            }
            let request = match found.into_iter().next() {
                Some(budget) if fields.iter().all(|field| same(&budget[field], &wanted[field])) => {
                    return Ok((budget, false));
                }
                Some(budget) => Request::patch(API, format!("v1/{}", text(&budget["name"])), wanted.clone())
                    .with("updateMask", fields.join(",")),
                None => Request::post(API, self.budgets(), wanted.clone()),
            };
            Ok::<_, Fault>((self.api.once(&request).await?, true))
        };
        let (budget, changed) = retry(attempt).await?;
        let written = json!({"name": budget["name"], "amount": loan.lease.budget});
        let before = site.notes.read(WRITTEN).await?.unwrap_or_default();
        if before != written {
            self.notes.put(&lease_note(last_part(text(&budget["name"]))), &loan.lease.id).await?;
            site.notes.write(WRITTEN, written.clone()).await?;
        }
        let drifted = changed && before["amount"] == written["amount"];
        Ok(drifted.then(|| "Put back the lease's budget.".into()).into_iter().collect())
    }

    /// Searches the whole billing account, as a budget outlives its project. Gives whether a last listing found none.
    pub(crate) async fn remove_budgets(&self, site: &Site) -> Reply<bool> {
        let listing = Request::get(API, self.budgets());
        let found = self.budgets_of(site, listing.clone()).await?;
        for budget in &found {
            self.delete_budget(budget).await?;
        }
        Ok(found.is_empty() || self.budgets_of(site, listing).await?.is_empty())
    }

    pub(crate) async fn pull_bills(&self) -> Result<Vec<Bill>> {
        let now = Timestamp::now();
        let mut totals: BTreeMap<String, Total> = self.notes.get(TOTALS).await?.unwrap_or_default();
        totals.retain(|_, total| now < total.heard_at + REPEATED_FOR);
        let call = |verb, body| Request::post("pubsub", format!("v1/{}:{verb}", self.subscription()), body);
        let pull = call("pull", json!({"maxMessages": PULL_SIZE}));
        // A pull may give fewer messages than there are.
        for _ in 0..10 {
            let wait = || async {
                exchange(self.api.signed(&pull).await?.timeout(PULL_WAIT)).await.unless(Code::DeadlineExceeded)
            };
            let pulled = retry(wait).await?.unwrap_or_default();
            let received = items(&pulled["receivedMessages"]);
            if received.is_empty() {
                break;
            }
            for (budget_id, amount) in received.iter().filter_map(|item| reported(&item["message"])) {
                let Some(lease) = self.notes.get::<String>(&lease_note(budget_id)).await? else { continue };
                // Spend only grows, so the largest figure is the newest, in whatever order they come.
                let amount = totals.get(&lease).map_or(amount, |total| total.amount.max(amount));
                totals.insert(lease, Total { amount, heard_at: now });
            }
            self.notes.put(TOTALS, &totals).await?;
            let ids: Vec<&Value> = received.iter().map(|item| &item["ackId"]).collect();
            self.api.send(call("acknowledge", json!({"ackIds": ids}))).await?;
        }
        Ok(totals.into_iter().map(|(lease_id, total)| Bill::Total { lease_id, amount: total.amount }).collect())
    }
}
