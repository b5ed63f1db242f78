//! Spend on Bedrock, from the token counts in CloudWatch, which come within minutes where the bill takes a day.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use sandlot_core::{Lease, Money, Span};
use sandlot_nuke::{CallError, Client};
use serde_json::{Value, json};

use crate::{AwsCloud, ModelPrice};

const NAMESPACE: &str = "AWS/Bedrock";

/// Each count, and what its tokens cost as multiples of the input and the output price.
const COUNTS: [(&str, f64, f64); 4] = [
    ("InputTokenCount", 1.0, 0.0),
    ("OutputTokenCount", 0.0, 1.0),
    ("CacheReadInputTokenCount", 0.1, 0.0),
    ("CacheWriteInputTokenCount", 1.25, 0.0),
];

/// Dollars for a million input and output tokens, by a part of the model's id. The first match counts. The price list
/// is no help, as it names other makers' models by title and not by id.
const MODELS: [(&str, f64, f64); 17] = [
    ("claude-3-opus", 15.0, 75.0),
    ("claude-opus-4-1", 15.0, 75.0),
    ("claude-opus-4-2025", 15.0, 75.0),
    ("opus", 5.0, 25.0),
    ("sonnet", 3.0, 15.0),
    ("haiku", 1.0, 5.0),
    ("embed", 0.12, 0.12),
    ("nova-micro", 0.035, 0.14),
    ("nova-lite", 0.06, 0.24),
    ("nova-pro", 0.8, 3.2),
    ("nova", 2.5, 12.5),
    ("titan", 0.5, 1.5),
    ("llama", 2.4, 2.4),
    ("mistral", 4.0, 12.0),
    ("deepseek", 1.35, 5.4),
    ("gpt-oss", 0.15, 0.6),
    ("qwen", 0.5, 2.0),
];
/// A model that nobody has priced is taken to be as dear as the dearest.
const UNKNOWN: (f64, f64) = (15.0, 75.0);

impl AwsCloud {
    /// All that the lease has spent on tokens. A region that cannot be read counts again once it can.
    pub(super) async fn token_spend(&self, client: &Client, regions: &[String], lease: &Lease) -> Money {
        let allowed = self
            .policies
            .get(&lease.template)
            .is_none_or(|policies| policies.catalog_services().iter().any(|service| service.starts_with("bedrock")));
        let Some(since) = lease.started_at.filter(|_| allowed) else { return Money::ZERO };
        let spent = join_all(regions.iter().map(|region| self.spent_in(client, region, since))).await;
        let unread = |error: &CallError| tracing::warn!(lease = lease.id, %error, "token counts could not be read");
        spent.into_iter().filter_map(|spent| spent.inspect_err(unread).ok()).sum()
    }

    async fn spent_in(&self, client: &Client, region: &str, since: Timestamp) -> Result<Money, CallError> {
        let pages = client.pages("cloudwatch", region, "ListMetrics", json!({"Namespace": NAMESPACE})).await?;
        let metrics = pages.iter().filter_map(|page| page["Metrics"].as_array()).flatten();
        let counted: BTreeSet<_> = metrics.filter_map(count_by_model).collect();
        let now = Timestamp::now();
        // Whole hours, which CloudWatch takes at any age, and few enough of them for one reply.
        let period = (Span::between(since, now).as_secs() / 3_600 / 1_000 + 1) * 3_600;
        let costs = counted.into_iter().map(|(count, model)| async move {
            let (metric, inputs, outputs) = COUNTS[count];
            let request = json!({
                "Namespace": NAMESPACE,
                "MetricName": metric,
                "Dimensions": [{"Name": "ModelId", "Value": model}],
                "StartTime": format!("{since:.0}"),
                "EndTime": format!("{:.0}", now + Span::minutes(1)),
                "Period": period,
                "Statistics": ["Sum"],
            });
            let reply = client.call("cloudwatch", region, "GetMetricStatistics", request).await?;
            let points = reply["Datapoints"].as_array().into_iter().flatten();
            let tokens: f64 = points.filter_map(|point| point["Sum"].as_f64()).sum();
            let (input, output) = price(&self.config.model_prices, &model);
            Ok::<_, CallError>(Money::from_f64(tokens * (inputs * input + outputs * output) / 1e6))
        });
        Ok(try_join_all(costs.collect::<Vec<_>>()).await?.into_iter().sum())
    }
}

/// Bedrock also publishes each count with no dimension and with more, which would count the same tokens again.
fn count_by_model(metric: &Value) -> Option<(usize, String)> {
    let count = COUNTS.iter().position(|(name, ..)| metric["MetricName"] == *name)?;
    match metric["Dimensions"].as_array()?.as_slice() {
        [only] if only["Name"] == "ModelId" => Some((count, only["Value"].as_str()?.into())),
        _ => None,
    }
}

fn price(configured: &BTreeMap<String, ModelPrice>, model: &str) -> (f64, f64) {
    let model = model.to_lowercase();
    let named = configured.iter().filter(|(part, _)| model.contains(&part.trim().to_lowercase()));
    let own = named.max_by_key(|(part, _)| part.len()).map(|(_, price)| (price.input.as_f64(), price.output.as_f64()));
    let built_in = || MODELS.iter().find(|(part, ..)| model.contains(part)).map(|(_, input, output)| (*input, *output));
    own.or_else(built_in).unwrap_or(UNKNOWN)
}
