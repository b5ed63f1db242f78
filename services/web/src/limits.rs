//! How often one caller may ask. Each replica counts for itself.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    sync::Arc,
};

use axum::{extract::ConnectInfo, http::request::Parts};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use sandlot_control::Actor;

/// Above this many callers, those that have gone quiet are forgotten.
const CROWD: usize = 10_000;

/// Answer with 429 and `Retry-After: 1`.
pub(crate) struct TooOften;

impl TooOften {
    pub const MESSAGE: &str = "Too many requests. Wait a moment, and try again.";
}

pub(crate) struct Limits {
    reads: DefaultKeyedRateLimiter<String>,
    changes: DefaultKeyedRateLimiter<String>,
    strangers: DefaultKeyedRateLimiter<Option<IpAddr>>,
}

fn quota(each_second: u32, burst: u32) -> Quota {
    let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
    Quota::per_second(count(each_second)).allow_burst(count(burst))
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            reads: RateLimiter::keyed(quota(1_000, 2_000)),
            changes: RateLimiter::keyed(quota(10, 300)),
            strangers: RateLimiter::keyed(quota(10, 200)),
        }
    }
}

/// Counts a request by somebody who is known.
pub(crate) fn count_actor(request: &Parts, actor: &Actor) -> Result<(), TooOften> {
    let limits = limits(request);
    count(if request.method.is_safe() { &limits.reads } else { &limits.changes }, &actor.name().to_owned())
}

/// Counts a failed or unfinished attempt to sign in. Only those count, so that strangers behind the same proxy cannot
/// lock out people who are signed in.
pub(crate) fn count_stranger(request: &Parts) -> Result<(), TooOften> {
    count(&limits(request).strangers, &request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip()))
}

fn limits(request: &Parts) -> &Limits {
    request.extensions.get::<Arc<Limits>>().expect("the router adds the limits to every request")
}

fn count<K: std::hash::Hash + Eq + Clone>(limiter: &DefaultKeyedRateLimiter<K>, caller: &K) -> Result<(), TooOften> {
    if limiter.len() > CROWD {
        limiter.retain_recent();
    }
    limiter.check_key(caller).map_err(|_| TooOften)
}
