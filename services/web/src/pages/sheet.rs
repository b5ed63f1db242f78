//! One page of a list whose length is known.

use super::form::Form;

const ROWS: usize = 50;

pub(super) struct Sheet<'a, T> {
    pub rows: &'a [T],
    /// Counted from 1.
    pub first: usize,
    pub last: usize,
    pub total: usize,
    /// Links to the pages on either side.
    pub previous: Option<String>,
    pub next: Option<String>,
}

fn page_asked(query: &Form, parameter: &str) -> usize {
    query.text(parameter).parse().unwrap_or(1).max(1)
}

/// How much of a list [`Sheet::of_first`] needs.
pub(super) fn rows_needed(query: &Form, parameter: &str) -> u32 {
    page_asked(query, parameter).saturating_mul(ROWS).try_into().unwrap_or(u32::MAX)
}

impl<'a, T> Sheet<'a, T> {
    /// The page that the query's `parameter` names, or the nearest that there is.
    pub fn of(list: &'a [T], query: &Form, parameter: &str) -> Self {
        Self::of_first(list, list.len(), query, parameter)
    }

    /// The same, where `list` is the beginning of one that has `total` rows.
    pub fn of_first(list: &'a [T], total: usize, query: &Form, parameter: &str) -> Self {
        let page = page_asked(query, parameter).min(list.len().div_ceil(ROWS).max(1));
        let (start, end) = ((page - 1) * ROWS, list.len().min(page * ROWS));
        let link = |page: usize| query.link_with(&query.action, parameter, &page.to_string());
        Self {
            rows: &list[start..end],
            first: start + 1,
            last: end,
            total,
            previous: (page > 1).then(|| link(page - 1)),
            next: (end < total).then(|| link(page + 1)),
        }
    }
}
