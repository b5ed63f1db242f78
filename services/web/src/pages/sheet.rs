//! One page of a list that is held whole.

use super::form::Form;

const ROWS: usize = 100;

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

impl<'a, T> Sheet<'a, T> {
    /// The page that the query's `parameter` names, or the nearest that there is.
    pub fn of(list: &'a [T], query: &Form, parameter: &str) -> Self {
        let pages = list.len().div_ceil(ROWS).max(1);
        let page = query.text(parameter).parse().unwrap_or(1).clamp(1, pages);
        let (start, end) = ((page - 1) * ROWS, list.len().min(page * ROWS));
        let link = |page: usize| query.link_with(&query.action, parameter, &page.to_string());
        Self {
            rows: &list[start..end],
            first: start + 1,
            last: end,
            total: list.len(),
            previous: (page > 1).then(|| link(page - 1)),
            next: (page < pages).then(|| link(page + 1)),
        }
    }
}
