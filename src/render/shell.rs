//! Passing text through a POSIX shell.

/// `text` as one shell word, in which nothing is expanded.
pub(crate) fn quote(text: &str) -> String {
    let bare = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:,@+".contains(c));
    if bare { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_comes_back_as_one_word(text in "[ -~\n\té]{0,20}") {
            prop_assert_eq!(shlex::split(&quote(&text)), Some(vec![text]));
        }
    }

    #[test]
    fn expansions_are_quoted_and_paths_are_not() {
        assert_eq!(quote("$(reboot)"), "'$(reboot)'");
        assert_eq!(quote("/etc/hosts"), "/etc/hosts");
    }
}
