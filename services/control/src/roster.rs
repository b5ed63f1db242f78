//! Reading a list of addresses, as people paste it and as spreadsheets save it.

use sandlot_core::{Email, Invalid};

const MAX_BYTES: usize = 256 * 1024;
const HEADINGS: [&str; 5] = ["email", "emailaddress", "mail", "mailaddress", "address"];

struct Row {
    number: u64,
    cells: Vec<String>,
}

/// Each address once, in order. Any row that cannot be read refuses the whole list, and is named.
pub fn read_roster(text: &str) -> Result<Vec<Email>, Invalid> {
    if text.len() > MAX_BYTES {
        return Err(refuse("the list is over 256 KiB".into()));
    }
    let rows = rows(text);
    let preamble = rows.iter().take_while(|row| !row.cells.iter().any(|cell| cell.contains('@'))).count();
    let header = rows[..preamble].iter().rposition(|row| row.cells.iter().any(|cell| is_heading(cell)));
    let mut people = Vec::new();
    match header {
        Some(header) => {
            let column = address_column(&rows[header])?;
            for row in &rows[header + 1..] {
                match &addresses(row, row.cells.get(column).map_or("", String::as_str))?[..] {
                    [one] => people.push(one.clone()),
                    [] => return Err(bad(row, "has no address")),
                    _ => return Err(bad(row, "has several addresses in one cell")),
                }
            }
        }
        None => {
            rows.iter().try_for_each(|row| loose_addresses(row, rows.len() > 1).map(|found| people.extend(found)))?
        }
    }
    let mut seen = std::collections::HashSet::new();
    people.retain(|person| seen.insert(person.clone()));
    if people.is_empty() { Err(refuse("list at least one address".into())) } else { Ok(people) }
}

/// The rows that are not empty. The separator is the one that splits the last line, as a title may have any.
fn rows(text: &str) -> Vec<Row> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let unquoted: String = text.split('"').step_by(2).collect();
    let sample = unquoted.lines().rfind(|line| line.contains('@')).or(unquoted.lines().next_back()).unwrap_or_default();
    let separator = [b'\t', b';'].into_iter().find(|separator| sample.as_bytes().contains(separator)).unwrap_or(b',');
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let rows = reader.records().flatten().map(|record| {
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let blank_lines = text[start..].bytes().take_while(|byte| *byte == b'\n').count() as u64;
        Row {
            number: record.position().map_or(0, |position| position.line()) + blank_lines,
            cells: record.iter().map(|cell| cell.trim().to_owned()).collect(),
        }
    });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.is_empty())).collect()
}

fn letters(cell: &str) -> String {
    cell.to_lowercase().chars().filter(|c| c.is_alphabetic()).collect()
}

fn is_heading(cell: &str) -> bool {
    !cell.contains('.') && (letters(cell).contains("mail") || letters(cell) == "address")
}

fn address_column(header: &Row) -> Result<usize, Invalid> {
    let columns = |wanted: &dyn Fn(&str) -> bool| {
        (0..header.cells.len()).filter(|&column| wanted(&header.cells[column])).collect::<Vec<_>>()
    };
    let by_name = HEADINGS[..4].iter().map(|heading| columns(&|cell| letters(cell) == *heading));
    let by_part = [columns(&|cell| letters(cell).contains("mail")), columns(&|cell| letters(cell) == HEADINGS[4])];
    match by_name.chain(by_part).find(|found| !found.is_empty()).as_deref() {
        Some([only]) => Ok(*only),
        _ => Err(bad(header, "has several columns of addresses; name the attendees' one Email")),
    }
}

/// With no header, any cell may hold an address.
fn loose_addresses(row: &Row, one_of_many: bool) -> Result<Vec<Email>, Invalid> {
    let mut found = Vec::new();
    for cell in &row.cells {
        found.extend(addresses(row, cell)?);
    }
    let others: Vec<&String> = row.cells.iter().filter(|cell| !cell.is_empty() && !cell.contains('@')).collect();
    let like_an_address = |cell: &&&String| {
        !cell.contains(' ')
            && cell.rsplit_once('.').is_some_and(|(_, end)| end.len() > 1 && end.chars().all(char::is_alphabetic))
    };
    match others.iter().find(like_an_address) {
        Some(slip) => Err(bad(row, &slip.parse::<Email>().err().unwrap_or_default())),
        None if found.is_empty() => {
            Err(bad(row, "has no address; a title or header needs a column named Email under or in it"))
        }
        None if one_of_many && found.len() > 1 && !others.is_empty() => {
            Err(bad(row, "has several addresses; add a header, and name the attendees' column Email"))
        }
        None => Ok(found),
    }
}

/// Finds addresses in such forms as `Ada <ada@example.com>` and `mailto:ada@example.com`.
fn addresses(row: &Row, cell: &str) -> Result<Vec<Email>, Invalid> {
    let words =
        cell.split(|c: char| c.is_whitespace() || ",;<>()\"“”\u{200b}".contains(c)).filter(|word| word.contains('@'));
    let read = |word: &str| {
        let email: Email = word.trim_matches(['\'', '‘', '’']).trim_start_matches("mailto:").parse()?;
        let whole = email
            .as_str()
            .rsplit('@')
            .next()
            .is_some_and(|domain| domain.contains('.') && domain.split('.').all(|part| !part.is_empty()));
        if whole { Ok(email) } else { Err(format!("{:?} lacks a whole domain", email.as_str())) }
    };
    words.map(read).collect::<Result<_, String>>().map_err(|problem| bad(row, &problem))
}

fn bad(row: &Row, problem: &str) -> Invalid {
    refuse(format!("row {}{} {problem}", row.number, if problem.starts_with('"') { ":" } else { "" }))
}

fn refuse(problem: String) -> Invalid {
    Invalid::new("people", problem)
}
