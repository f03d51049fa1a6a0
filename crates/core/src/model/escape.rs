//! Makes text that a program or a peer chose safe to show.

/// Escapes what a terminal would obey, or not show.
pub fn printable(text: &str) -> String {
    let is_plain = |letter: char| "\\'\"".contains(letter) || letter.escape_debug().len() == 1;
    text.chars()
        .flat_map(|letter| if is_plain(letter) { vec![letter] } else { letter.escape_default().collect() })
        .collect()
}
