use sandlot_core::Invalid;
use secrecy::SecretString;

/// A secret from the environment variable `name`, or from the file that `name`_FILE points to.
pub fn secret(name: &str) -> Result<Option<SecretString>, Invalid> {
    let file_variable = format!("{name}_FILE");
    let text = match (std::env::var(name).ok(), std::env::var_os(&file_variable)) {
        (Some(_), Some(_)) => {
            return Err(Invalid::new(name, format!("{file_variable} is set too; keep only one of them")));
        }
        (None, Some(path)) => {
            let unreadable =
                |error| Invalid::new(&file_variable, format!("{} cannot be read: {error}", path.display()));
            Some(std::fs::read_to_string(&path).map_err(unreadable)?)
        }
        (text, None) => text,
    };
    Ok(text
        .as_deref()
        .map(|text| text.trim_start_matches('\u{feff}').trim())
        .filter(|text| !text.is_empty())
        .map(Into::into))
}

/// A secret without which the configuration's `table` is of no use.
pub fn required_secret(table: &str, name: &str) -> Result<SecretString, Invalid> {
    secret(name)?
        .ok_or_else(|| Invalid::new(table, format!("set its secret in the environment, as {name} or {name}_FILE")))
}
