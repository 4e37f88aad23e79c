//! Names, as SQL must write them.

/// A name in quotes.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A name as it is, if folding its case leaves it so, and otherwise in quotes.
pub fn quoted_if_needed(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    let is_plain = name.chars().all(is_plain) && name.starts_with(|first: char| !first.is_ascii_digit());
    if is_plain { name.into() } else { quoted(name) }
}
