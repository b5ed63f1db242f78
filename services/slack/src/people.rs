//! A Slack user is the sandlot user with the same confirmed address, if they belong to the configured workspace.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use sandlot_core::Email;
use serde_json::Value;

use crate::{
    Slack,
    api::{ApiError, Result, patiently},
};

/// Long enough to span filling in a form. Roles are never cached.
const MEMORY: Duration = Duration::from_secs(300);
const NOBODY: [&str; 3] = ["user_not_found", "users_not_found", "user_not_visible"];

#[derive(Default)]
pub(crate) struct People(Mutex<HashMap<String, (Email, Instant)>>);

impl People {
    fn find<T>(&self, pick: impl Fn(&String, &Email) -> Option<T>) -> Option<T> {
        let mut known = self.0.lock().expect("nothing panics with this lock");
        known.retain(|_, (_, seen)| seen.elapsed() < MEMORY);
        known.iter().find_map(|(id, (email, _))| pick(id, email))
    }
}

impl Slack {
    /// `None` for a bot, an outsider, somebody deactivated, or an address that Slack has not confirmed.
    pub(crate) async fn address_of(&self, user: &str) -> Result<Option<Email>> {
        if let Some(email) = self.people.find(|id, email| (id == user).then(|| email.clone())) {
            return Ok(Some(email));
        }
        Ok(self.admit(patiently(|| self.api.look_up("users.info", "user", user)).await)?.map(|(_, email)| email))
    }

    pub(crate) async fn user_of(&self, address: &Email) -> Result<Option<String>> {
        if let Some(id) = self.people.find(|id, email| (email == address).then(|| id.clone())) {
            return Ok(Some(id));
        }
        let found = self.admit(self.api.look_up("users.lookupByEmail", "email", address.as_str()).await)?;
        Ok(found.filter(|(_, email)| email == address).map(|(id, _)| id))
    }

    fn admit(&self, answer: Result<Value>) -> Result<Option<(String, Email)>> {
        let user = match answer {
            Err(ApiError::Refused(why)) if NOBODY.contains(&why.as_str()) => return Ok(None),
            // Any other refusal says nothing of the person, so their news must wait rather than be dropped.
            Err(ApiError::Refused(why)) => return Err(ApiError::Unavailable { why, retry_after: None }),
            answer => answer?["user"].take(),
        };
        // In Enterprise Grid, `team_id` is missing, or is any one of the person's workspaces.
        let mut workspaces =
            user["enterprise_user"]["teams"].as_array().into_iter().flatten().chain([&user["team_id"]]);
        let ours = workspaces.any(|id| *id == *self.config.team_id) && user["is_email_confirmed"] == true;
        let person = ["deleted", "is_bot", "is_stranger"].iter().all(|flag| user[flag] != true);
        let email = user["profile"]["email"].as_str().and_then(|email| email.parse::<Email>().ok());
        let Some((id, email)) = user["id"].as_str().zip(email).filter(|_| ours && person) else { return Ok(None) };
        self.people.0.lock().expect("nothing panics with this lock").insert(id.into(), (email.clone(), Instant::now()));
        Ok(Some((id.into(), email)))
    }
}
