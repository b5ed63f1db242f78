//! Says which items may be worked on now.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{
    links::Hold,
    survey::{Cell, Kind},
    tracked::{State, Tracked},
};
use crate::catalog::{Stage, Step};

pub(super) struct Schedule {
    /// For each type, the types that go before it.
    earlier: HashMap<Kind, Vec<Kind>>,
}

/// Items that go through their steps together.
pub(super) struct Job {
    pub kind: Kind,
    pub steps: &'static [Step],
    pub members: Vec<usize>,
}

impl Schedule {
    pub fn new(kinds: &[Kind]) -> Self {
        let pairs = kinds.iter().flat_map(|&kind| {
            let after = kind.after.iter().filter_map(move |name| Some((kind, kind.resolve(name)?)));
            after.chain(kind.before.iter().filter_map(move |name| Some((kind.resolve(name)?, kind))))
        });
        Self { earlier: pairs.into_group_map() }
    }

    pub fn next(&self, entries: &mut [Tracked]) -> Vec<Job> {
        while strand(entries) {}
        let in_the_way = || entries.iter().filter(|entry| entry.is_in_the_way());
        let open = entries.iter().filter(|entry| entry.is_open());
        let earliest = open.map(|entry| entry.item.cell.kind.stage).min().unwrap_or(Stage::Last);
        let cells = in_the_way().map(|entry| &entry.item.cell).unique().into_group_map_by(|cell| cell.kind);
        let is_unprepared =
            |entry: &&Tracked| !entry.is_prepared && matches!(entry.state, State::Ready | State::Working);
        let unprepared: HashSet<&Cell> = in_the_way().filter(is_unprepared).map(|entry| &entry.item.cell).collect();

        let is_free = |entry: &Tracked| {
            let cell = &entry.item.cell;
            let mut earlier =
                self.earlier.get(cell.kind).into_iter().flatten().filter_map(|kind| cells.get(kind)).flatten();
            (cell.kind.stage <= Stage::Ordinary || cell.kind.stage <= earliest)
                && !unprepared.contains(cell)
                && !earlier.any(|other| other.meets(cell))
                && !entry.holders.iter().any(|&(holder, _)| entries[holder].is_in_the_way())
        };
        // A stack's own resources are not to be touched, even to prepare them, while it has its try.
        let may_prepare = |entry: &Tracked| {
            !entry.is_prepared
                && !entry.holders.iter().any(|&(holder, hold)| hold == Hold::Owner && entries[holder].is_in_the_way())
        };
        let may_start = |entry: &Tracked| entry.is_forced || entry.is_started || may_prepare(entry) || is_free(entry);
        let mut ready: Vec<usize> =
            entries.iter().positions(|entry| entry.state == State::Ready && may_start(entry)).collect();

        let is_relauncher = |entry: &Tracked| entry.item.cell.kind.stage == Stage::First;
        let is_untried = |entry: &Tracked| is_relauncher(entry) && entry.attempts == 0;
        if ready.iter().any(|&index| is_untried(&entries[index]))
            || entries.iter().any(|entry| entry.state == State::Working && is_untried(entry))
        {
            ready.retain(|&index| is_relauncher(&entries[index]));
        }
        group(entries, ready)
    }
}

/// When everything left waits for something else that is left, lets go those whose wait is only a preference, or failing
/// that, all. Says whether there were any.
pub(super) fn break_circle(entries: &mut [Tracked]) -> bool {
    let blocked: Vec<usize> =
        entries.iter().positions(|entry| entry.state == State::Ready && !entry.is_forced).collect();
    let is_held = |index: usize| entries[index].holders.iter().any(|&(holder, _)| entries[holder].is_in_the_way());
    let stage = |&index: &usize| (is_held(index), entries[index].item.cell.kind.stage);
    let chosen = blocked.into_iter().min_set_by_key(stage);
    chosen.iter().for_each(|&index| entries[index].is_forced = true);
    !chosen.is_empty()
}

/// Marks as stuck what something stuck still uses. Says whether there was any.
fn strand(entries: &mut [Tracked]) -> bool {
    let mut found = false;
    for index in 0..entries.len() {
        let entry = &entries[index];
        let is_stuck_user = |&&(holder, hold): &&(usize, Hold)| {
            hold == Hold::Use && matches!(entries[holder].state, State::Stuck { .. })
        };
        let is_idle = entry.state == State::Managed || entry.state == State::Ready && !entry.is_started;
        if let Some(&(holder, _)) = entry.holders.iter().find(is_stuck_user).filter(|_| is_idle) {
            let why = format!("it is used by {}, which is stuck", entries[holder].item.resource);
            entries[index].give_up(why, "Deal with that first, then wipe again.");
            found = true;
        }
    }
    found
}

fn group(entries: &[Tracked], ready: Vec<usize>) -> Vec<Job> {
    let alike = ready.into_iter().into_group_map_by(|&index| {
        let Tracked { item, is_prepared, .. } = &entries[index];
        (item.cell.kind, *is_prepared, &item.region, item.parent.as_ref().map(|parent| &parent.key))
    });
    let jobs = alike.into_iter().flat_map(|((kind, is_prepared, ..), members)| {
        let steps = if is_prepared { &kind.delete } else { &kind.prepare };
        let size = steps.iter().filter_map(|step| step.batch).max().unwrap_or(1);
        members.chunks(size).map(|members| Job { kind, steps, members: members.to_vec() }).collect_vec()
    });
    // Slow deletes start first.
    jobs.sorted_by(|a, b| b.kind.minutes.total_cmp(&a.kind.minutes)).collect()
}
