//! Keeps calls within AWS's rate limits: published ones from the start, others from the first refusal.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use wildmatch::WildMatch;

use crate::catalog::{self, Rate};

/// Calls a second, after the first throttle of a call with no published rate.
const FIRST_GUESS: f64 = 8.0;
const SLOWEST: f64 = 0.5;
/// Throttles of calls that were already on their way say nothing of the new rate.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Paces(Mutex<HashMap<String, Arc<Pace>>>);

impl Paces {
    pub fn of(&self, service: &str, region: &str, operation: &str) -> Arc<Pace> {
        let rates = catalog::service(service).into_iter().flat_map(|service| &service.rates);
        let matching = rates.filter(|(pattern, _)| WildMatch::new(pattern).matches(operation));
        let published = matching.max_by_key(|(pattern, _)| pattern.len());
        let budget = published.filter(|(_, rate)| rate.shared).map_or(operation, |(pattern, _)| pattern);
        let mut paces = self.0.lock().expect("no panic under this lock");
        let pace = paces.entry(format!("{service} {region} {budget}"));
        pace.or_insert_with(|| Arc::new(Pace::new(published.map(|(_, rate)| *rate)))).clone()
    }
}

pub(super) struct Pace {
    /// Held while waiting, so that callers go in turn and each sees the latest rate.
    line: tokio::sync::Mutex<()>,
    bucket: Mutex<Bucket>,
}

struct Bucket {
    published: Option<Rate>,
    per_second: Option<f64>,
    tokens: f64,
    filled: Instant,
    slowed: Option<Instant>,
}

impl Pace {
    fn new(published: Option<Rate>) -> Self {
        let (per_second, tokens) = (published.map(|rate| rate.per_second), published.map_or(0.0, |rate| rate.burst));
        let bucket = Bucket { published, per_second, tokens, filled: Instant::now(), slowed: None };
        Self { line: tokio::sync::Mutex::default(), bucket: Mutex::new(bucket) }
    }

    fn bucket(&self) -> std::sync::MutexGuard<'_, Bucket> {
        self.bucket.lock().expect("no panic under this lock")
    }

    pub async fn turn(&self) {
        let _first_in_line = self.line.lock().await;
        while let Some(wait) = self.take() {
            sleep(wait).await;
        }
    }

    /// Takes a token, or says how long until there is one.
    fn take(&self) -> Option<Duration> {
        let mut bucket = self.bucket();
        let rate = bucket.per_second?;
        let burst = bucket.published.map_or(rate, |published| published.burst).max(1.0);
        bucket.tokens = burst.min(bucket.tokens + bucket.filled.elapsed().as_secs_f64() * rate);
        bucket.filled = Instant::now();
        if bucket.tokens < 1.0 {
            return Some(Duration::from_secs_f64((1.0 - bucket.tokens) / rate));
        }
        bucket.tokens -= 1.0;
        None
    }

    pub fn passed(&self) {
        let mut bucket = self.bucket();
        let ceiling = bucket.published.map_or(f64::MAX, |rate| rate.per_second);
        bucket.per_second = bucket.per_second.map(|rate| ceiling.min(rate + 0.1));
    }

    pub fn throttled(&self) {
        let mut bucket = self.bucket();
        (bucket.tokens, bucket.filled) = (0.0, Instant::now());
        if bucket.slowed.is_none_or(|at| at.elapsed() > SETTLING) {
            bucket.per_second =
                Some(bucket.per_second.map_or(FIRST_GUESS, |rate| (rate * 0.75).max(SLOWEST.min(rate))));
            bucket.slowed = Some(Instant::now());
        }
    }
}
