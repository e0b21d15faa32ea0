//! Which machines a pool makes, and which it gives up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// How much a machine does for its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Service {
    /// Its host has vanished for good.
    Gone,
    /// It is starting, has failed or is stopped.
    None,
    /// It has a Node. With no pod network, this is as far as it gets.
    Joined,
    Available,
}

/// A machine that is not on its way out.
#[derive(Clone, Debug)]
pub(super) struct Replica {
    pub(super) name: String,
    pub(super) domain: Option<String>,
    pub(super) service: Service,
    pub(super) is_outdated: bool,
    /// It has the annotation `delete-machine`.
    pub(super) is_marked: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Plan {
    /// The failure domain of each new machine.
    pub(super) create: Vec<Option<String>>,
    /// Names, each with the reason.
    pub(super) remove: BTreeMap<String, &'static str>,
}

/// Larger pools get there over several passes.
const MAX_PLANNED: usize = 100;

/// Makes all replacements at once, and removes an outdated machine only when others do its work.
pub(super) fn plan(desired: usize, domains: &[String], replicas: Vec<Replica>) -> Plan {
    let mut plan = Plan::default();
    let (gone, present): (Vec<_>, Vec<_>) = replicas.into_iter().partition(|it| it.service == Service::Gone);
    plan.remove.extend(gone.into_iter().map(|it| (it.name, "its host is gone")));
    let (outdated, current): (Vec<_>, Vec<_>) = present.into_iter().partition(|it| it.is_outdated);

    let (mut current, outdated) = (in_order_of_going(current), in_order_of_going(outdated));
    let surplus = current.len().saturating_sub(desired);
    plan.remove.extend(current.drain(..surplus).map(|it| (it.name, "the pool has too many")));

    let mut staying = BTreeMap::<_, usize>::new();
    current.iter().chain(&outdated).for_each(|it| *staying.entry(it.service).or_default() += 1);
    for old in outdated {
        let as_useful: usize = staying.range(old.service..).map(|(_, count)| count).sum();
        // It is one of those itself.
        if old.service == Service::None || as_useful > desired {
            staying.entry(old.service).and_modify(|count| *count -= 1);
            plan.remove.insert(old.name, "it is outdated");
        }
    }

    let mut taken: Vec<_> = current.into_iter().map(|it| it.domain).collect();
    for _ in (taken.len()..desired).take(MAX_PLANNED) {
        let load = |domain: &&String| taken.iter().filter(|it| it.as_ref() == Some(domain)).count();
        let emptiest = domains.iter().min_by_key(load).cloned();
        taken.push(emptiest.clone());
        plan.create.push(emptiest);
    }
    plan
}

/// Each time a marked one, else the least useful, else one from the fullest failure domain.
fn in_order_of_going(mut replicas: Vec<Replica>) -> Vec<Replica> {
    replicas.sort_by_cached_key(|it| Reverse((!it.is_marked, it.service, it.name.clone())));
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    replicas.into_iter().for_each(|it| domains.entry(it.domain.clone()).or_default().push(it));

    let rank = |domain: &[Replica]| {
        domain.last().map(|next| (!next.is_marked, next.service, Reverse(domain.len()), next.name.clone()))
    };
    let next = || domains.values_mut().filter(|domain| !domain.is_empty()).min_by_key(|domain| rank(domain))?.pop();
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each word is a machine: `a`vailable, `j`oined, `s`tarting or `g`one, in capitals if it is outdated. Then comes
    /// its failure domain, and `!` if it is marked.
    fn replicas(words: &str) -> Vec<Replica> {
        let replica = |(index, word): (usize, &str)| Replica {
            name: index.to_string(),
            domain: word.chars().find(char::is_ascii_digit).map(String::from),
            service: match &word.to_lowercase()[..1] {
                "a" => Service::Available,
                "j" => Service::Joined,
                "s" => Service::None,
                _ => Service::Gone,
            },
            is_outdated: word.starts_with(char::is_uppercase),
            is_marked: word.ends_with('!'),
        };
        words.split_whitespace().enumerate().map(replica).collect()
    }

    #[test]
    fn a_pool_grows_shrinks_and_replaces() {
        let cases = [
            ("settled", 2, "a a", 0, ""),
            ("from nothing", 3, "", 3, ""),
            ("to nothing", 0, "a A s", 0, "0 1 2"),
            ("the least useful go first", 1, "a s j", 0, "1 2"),
            ("the marked go before those", 1, "a! s", 0, "0"),
            ("the fullest domain gives", 2, "a1 a2 a2", 0, "1"),
            ("a vanished host is replaced", 2, "a g", 1, "1"),
            ("all replacements at once", 2, "A A", 2, ""),
            ("a replacement that only joined frees nothing", 2, "A A j s", 0, ""),
            ("one that is available frees one", 2, "A A! a s", 0, "1"),
            ("with no pod network, joining is enough", 1, "J j", 0, "0"),
            ("a replacement that is itself outdated goes at once", 1, "A S", 1, "1"),
            ("scaling in during a rollout", 1, "A A s s", 0, "0 2"),
        ];
        for (case, desired, machines, created, removed) in cases {
            let plan = plan(desired, &[], replicas(machines));
            let names: Vec<_> = plan.remove.keys().map(String::as_str).collect();
            assert_eq!((plan.create.len(), names.join(" ").as_str()), (created, removed), "{case}");
        }
    }

    #[test]
    fn new_machines_fill_the_emptiest_failure_domains() {
        let plan = plan(5, &["1", "2", "3"].map(String::from), replicas("a1 a3 A2 A2"));
        assert_eq!(plan.create, ["2", "1", "2"].map(|name| Some(name.to_owned())));
    }

    proptest! {
        #[test]
        fn no_plan_takes_the_available_below_the_replicas_and_the_next_has_nothing_to_do(
            desired in 0..5usize,
            words in "([aAjJsSgG][12] ){0,8}",
        ) {
            let mut machines = replicas(&words);
            let available = |all: &[Replica]| all.iter().filter(|it| it.service == Service::Available).count();
            let (before, first) = (available(&machines), plan(desired, &[], machines.clone()));

            machines.retain(|it| !first.remove.contains_key(&it.name));
            machines.extend(replicas(&"s ".repeat(first.create.len())));
            prop_assert!(available(&machines) >= before.min(desired));
            prop_assert_eq!(plan(desired, &[], machines), Plan::default());
        }
    }
}
