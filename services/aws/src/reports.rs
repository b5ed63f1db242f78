//! The cleaner's reports, in the words that all clouds share.

use sandlot_core::report::{Finding, Resource};

pub fn resource(found: &sandlot_nuke::Resource) -> Resource {
    let sandlot_nuke::Resource { service, kind, region, id, .. } = found.clone();
    Resource { service, kind, region, id }
}

pub fn finding(found: &sandlot_nuke::Finding) -> Finding {
    Finding { resource: resource(&found.resource), why: found.why.clone(), remedy: found.remedy.clone() }
}

pub fn gap(gap: &sandlot_nuke::Gap) -> Finding {
    let sandlot_nuke::Gap { service, kind, region, why, .. } = gap.clone();
    Finding { resource: Resource { service, kind, region, id: String::new() }, why, remedy: None }
}
