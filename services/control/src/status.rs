//! A lease's state in plain words, the same in every interface.

use sandlot_core::{Lease, LeaseState, pool::Wait, sentence};

use crate::approvals::describe;

pub(crate) fn status(lease: &Lease, noun: &str, place: Option<u32>) -> String {
    let state = match lease.state {
        _ if lease.reopening => "Letting you back in, and restarting what was running.".into(),
        LeaseState::Pending => "Waiting for approval.".into(),
        LeaseState::Queued => match lease.wait.unwrap_or(Wait::Preparing) {
            Wait::Scheduled => Wait::Scheduled.explain(noun),
            wait => format!("Number {} in line. {}", place.unwrap_or(1), wait.explain(noun)),
        },
        LeaseState::Provisioning if lease.handover.is_some() => "Prepared, and waiting for its start.".into(),
        LeaseState::Provisioning => format!("Putting the {noun}'s guardrails, budget and access in place."),
        LeaseState::Active => "Ready to use.".into(),
        LeaseState::Frozen => match &lease.freeze {
            Some(freeze) if freeze.by_admin => {
                format!("{} Its data is kept. Only an admin can thaw it.", freeze.detail)
            }
            Some(freeze) => format!("{} Its data is kept. Raise the budget to thaw it.", freeze.detail),
            None => String::new(),
        },
        LeaseState::Grace if lease.can_change() => "Its data is kept until the wipe. Extend it to get back in.".into(),
        LeaseState::Grace => "Its data is kept until the wipe.".into(),
        LeaseState::Cleaning => format!("Wiping the {noun}."),
        LeaseState::Stuck => "The wipe left something. The admins have been told, and it keeps trying.".into(),
        LeaseState::Ended => format!("The {noun} was wiped and verified clean."),
        LeaseState::Rejected | LeaseState::Cancelled | LeaseState::Failed => String::new(),
    };
    let stop = lease.stop.as_ref().map(|stop| stop.detail.clone());
    let proposal = lease.proposal.as_ref().filter(|_| lease.state != LeaseState::Pending);
    let proposal =
        proposal.map(|proposal| format!("A request for {} is waiting for approval.", describe(lease, proposal.change)));
    let sentences = [stop, Some(state), lease.note.as_deref().map(sentence), proposal];
    sentences.into_iter().flatten().filter(|sentence| !sentence.is_empty()).collect::<Vec<_>>().join(" ")
}
