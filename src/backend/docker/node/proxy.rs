//! Hands the daemon's proxy settings on to a node.

/// `NAME=value` for each variable, in both cases, because programs differ in which they read.
pub(super) fn environment(lookup: impl Fn(&str) -> Option<String>, bypassed: &[String]) -> Vec<String> {
    let setting =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&lookup).find(|value| !value.is_empty());
    let mut variables: Vec<_> =
        ["HTTP_PROXY", "HTTPS_PROXY"].into_iter().filter_map(|name| Some((name, setting(name)?))).collect();
    if !variables.is_empty() {
        let all: Vec<_> = setting("NO_PROXY").into_iter().chain(bypassed.iter().cloned()).collect();
        variables.push(("NO_PROXY", all.join(",")));
    }
    let in_both_cases =
        |(name, value): (&str, String)| [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())];
    variables.into_iter().flat_map(in_both_cases).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(variables: &[(&str, &str)]) -> Vec<String> {
        let lookup = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned());
        environment(lookup, &["172.30.0.0/24".to_owned(), ".svc".to_owned()])
    }

    #[test]
    fn a_proxy_is_passed_on_in_both_cases_and_the_cluster_bypasses_it() {
        let expected = [
            "HTTPS_PROXY=http://proxy:3128",
            "https_proxy=http://proxy:3128",
            "NO_PROXY=corp,172.30.0.0/24,.svc",
            "no_proxy=corp,172.30.0.0/24,.svc",
        ];
        assert_eq!(given(&[("https_proxy", "http://proxy:3128"), ("NO_PROXY", "corp")]), expected);
    }

    #[test]
    fn with_no_proxy_a_node_gets_no_variable() {
        assert!(given(&[("HTTP_PROXY", ""), ("NO_PROXY", "corp")]).is_empty());
    }
}
