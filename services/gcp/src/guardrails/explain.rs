//! Finds the rule behind a permission or one of Google's refusals.

use sandlot_core::report::{Explanation, Rule};
use wildmatch::WildMatchPattern;

use super::{
    Guard, Plan,
    catalog::{BASE, qualified, service_named},
};

/// Where permissions start with something other than their API's name.
const ALIASES: [(&str, &str); 1] = [("resourcemanager", "cloudresourcemanager")];
/// Services that no template enables, yet whose permissions a rule names or sandlot keeps to itself.
const ADMINISTRATIVE: [&str; 2] = ["orgpolicy", "billing"];

/// `compute.instances.create` or `compute.googleapis.com/instances.create`, as its service and the rest.
fn permission(word: &str) -> Option<(String, String)> {
    let (service, rest) = word.split_once(".googleapis.com/").or_else(|| word.split_once('.'))?;
    let (resource, verb) = rest.split_once('.')?;
    let plain = |part: &str| part.starts_with(char::is_alphabetic) && part.bytes().all(|b| b.is_ascii_alphanumeric());
    let is_host = ["com", "org", "net", "io", "dev"].contains(&verb);
    let service = service.to_ascii_lowercase();
    let service = ALIASES.iter().find(|(alias, _)| *alias == service).map_or(service, |(_, api)| api.to_string());
    (plain(&service) && plain(resource) && plain(verb) && !is_host).then(|| (service, rest.into()))
}

impl Plan {
    pub fn explain(&self, question: &str) -> Option<Explanation> {
        let separates = |c: char| !c.is_ascii_alphanumeric() && !"./-".contains(c);
        let words: Vec<&str> = question.split(separates).map(|word| word.trim_matches(['.', '/'])).collect();
        let of_permission = || words.iter().find_map(|word| Some(self.explain_permission(word, permission(word)?)));
        let of_service = || {
            let api = words.iter().find(|word| word.ends_with(".googleapis.com") && !word.contains('/'))?;
            let allowed = || answer(api, "The template allows this service.", Vec::new());
            Some(self.explain_service(api, api).unwrap_or_else(allowed))
        };
        words.iter().find_map(|word| self.explain_constraint(word)).or_else(of_permission).or_else(of_service)
    }

    fn rules(&self, chosen: impl Fn(&Guard) -> bool) -> Vec<Rule> {
        self.guards.iter().filter(|guard| chosen(guard)).map(|guard| guard.rule.clone()).collect()
    }

    fn explain_constraint(&self, word: &str) -> Option<Explanation> {
        let (before, name) = word.rsplit_once('/').unwrap_or(("", word));
        let rules = self.rules(|guard| guard.constraint.as_ref().is_some_and(|ours| ours.eq_ignore_ascii_case(name)));
        let verdict = match rules.first() {
            Some(rule) => format!("Refused by the rule \"{}\".{}", rule.name, self.allowed_by(&rule.name)),
            None if before.to_lowercase().ends_with("constraints") => {
                "This constraint is not one of the template's: your organization set it above sandlot's folder.".into()
            }
            None => return None,
        };
        Some(answer(name, &verdict, rules))
    }

    /// `None` where the service is allowed.
    fn explain_service(&self, action: &str, service: &str) -> Option<Explanation> {
        let allowed =
            service_named(service).is_some_and(|name| name == BASE || self.services.iter().any(|s| s == name));
        let verdict = format!("Denied, as the template does not offer {service}.{}", self.allowed_by("services"));
        (!allowed).then(|| answer(action, &verdict, self.rules(|guard| guard.rule.name == "services")))
    }

    fn explain_permission(&self, action: &str, (service, rest): (String, String)) -> Explanation {
        let full = qualified(&format!("{service}/{rest}"));
        let covers = |patterns: &[String]| {
            patterns.iter().any(|pattern| WildMatchPattern::<'*', '?'>::new_case_insensitive(pattern).matches(&full))
        };
        let denying = self.rules(|guard| covers(&guard.denies));
        if let Some(rule) = denying.first() {
            return answer(action, &format!("Always denied, by the rule \"{}\".", rule.name), denying.clone());
        }
        if !ADMINISTRATIVE.contains(&service.as_str())
            && let Some(explanation) = self.explain_service(action, &service)
        {
            return explanation;
        }
        let limiting = self.rules(|guard| covers(&guard.limits));
        let verdict = if limiting.is_empty() {
            "No guardrail forbids this. If it was denied, the lease is frozen or over, the resource is in another \
             project, or the lease's roles do not include it."
        } else {
            "Not denied outright, but refused where it breaks one of these rules."
        };
        answer(action, verdict, limiting)
    }

    fn allowed_by(&self, rule: &str) -> String {
        let allowed = match rule {
            "regions" => &self.regions,
            "services" => &self.services,
            "machine-types" => &self.instance_types,
            _ => return String::new(),
        };
        format!(" Allowed: {}.", allowed.join(", "))
    }
}

fn answer(action: &str, verdict: &str, rules: Vec<Rule>) -> Explanation {
    Explanation { action: action.into(), verdict: verdict.into(), rules }
}
