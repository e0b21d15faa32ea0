//! Migrating a Corefile across the releases of CoreDNS that changed what it should say. Other lines stay as they are.

pub(super) type Release = (u64, u64, u64);

/// Before it, stub domains and `proxy` need rewriting by hand.
const OLDEST: Release = (1, 5, 0);

type Change = fn(&mut Corefile);

/// What each release asks of a Corefile that comes from before it. None after 1.8.0 has asked anything.
const CHANGES: [(Release, Change); 3] = [
    ((1, 6, 5), |file| file.default_option("health", "lameduck 5s")),
    ((1, 7, 0), |file| {
        file.default_option("forward", "max_concurrent 1000");
        file.remove_option("kubernetes", "resyncperiod");
        file.remove_option("kubernetes", "upstream");
    }),
    ((1, 8, 0), Corefile::make_transfer_a_plugin),
];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "the Corefile of a CoreDNS before 1.5.0 cannot be migrated: edit the ConfigMap coredns and the Deployment's image \
     yourself"
)]
pub(super) struct TooOld;

pub(super) fn migrate(text: &str, from: Release, to: Release) -> Result<String, TooOld> {
    if from < OLDEST && from != to {
        return Err(TooOld);
    }
    let mut file = Corefile(text.split('\n').map(str::to_owned).collect());
    CHANGES.iter().filter(|(release, _)| from < *release && *release <= to).for_each(|(_, change)| change(&mut file));
    Ok(file.0.join("\n"))
}

struct Corefile(Vec<String>);

/// The numbers of a plugin's first and last line.
#[derive(Clone, Copy)]
struct Plugin {
    first: usize,
    last: usize,
}

impl Corefile {
    /// The last comes first, so that an edit leaves the numbers of the rest alone.
    fn plugins(&self, name: &str) -> Vec<Plugin> {
        let (mut found, mut depth, mut open) = (Vec::new(), 0_isize, None);
        for (number, line) in self.0.iter().enumerate() {
            if depth == 1 && words(line).next() == Some(name) {
                open = Some(number);
            }
            depth += words(line).map(|word| isize::from(word == "{") - isize::from(word == "}")).sum::<isize>();
            if depth <= 1 {
                found.extend(open.take().map(|first| Plugin { first, last: number }));
            }
        }
        found.reverse();
        found
    }

    fn option(&self, plugin: Plugin, name: &str) -> Option<usize> {
        (plugin.first + 1..plugin.last).find(|&number| words(&self.0[number]).next() == Some(name))
    }

    fn default_option(&mut self, plugin: &str, option: &str) {
        for plugin in self.plugins(plugin) {
            let Plugin { first, last } = plugin;
            let margin = margin(&self.0[first]);
            if first == last && words(&self.0[first]).all(|word| word != "{") {
                self.0[first] = format!("{} {{\n{margin}    {option}\n{margin}}}", code(&self.0[first]).trim_end());
            } else if first < last && self.option(plugin, words(option).next().unwrap_or_default()).is_none() {
                self.0.insert(last, format!("{margin}    {option}"));
            }
        }
    }

    fn remove_option(&mut self, plugin: &str, option: &str) {
        for plugin in self.plugins(plugin) {
            self.option(plugin, option).map(|number| self.0.remove(number));
        }
    }

    /// `transfer to ADDRESS` was an option of `kubernetes`.
    fn make_transfer_a_plugin(&mut self) {
        for plugin in self.plugins("kubernetes") {
            let Some(number) = self.option(plugin, "transfer") else { continue };
            let margin = margin(&self.0[plugin.first]);
            let zones = words(&self.0[plugin.first]).skip(1).take(1).filter(|&word| word != "{");
            let head = ["transfer"].into_iter().chain(zones).collect::<Vec<_>>().join(" ");
            let targets = words(&self.0[number]).skip(1).collect::<Vec<_>>().join(" ");
            self.0.insert(plugin.last + 1, format!("{margin}{head} {{\n{margin}    {targets}\n{margin}}}"));
            self.0.remove(number);
        }
    }
}

fn code(line: &str) -> &str {
    line.split_once('#').map_or(line, |(code, _comment)| code)
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    code(line).split_whitespace()
}

fn margin(line: &str) -> String {
    line.chars().take_while(|character| character.is_whitespace()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "\
# Ours.
.:53 {
    health
    kubernetes cluster.local in-addr.arpa {
        upstream
        transfer to * 10.0.0.1
        pods insecure # For the tests.
    }
    forward . /etc/resolv.conf
}
corp:53 {
    forward . 10.0.0.2 {
        max_concurrent 5
    }
}
";

    const NEW: &str = "\
# Ours.
.:53 {
    health {
        lameduck 5s
    }
    kubernetes cluster.local in-addr.arpa {
        pods insecure # For the tests.
    }
    transfer cluster.local {
        to * 10.0.0.1
    }
    forward . /etc/resolv.conf {
        max_concurrent 1000
    }
}
corp:53 {
    forward . 10.0.0.2 {
        max_concurrent 5
    }
}
";

    #[test]
    fn each_release_on_the_way_makes_its_change_at_once_or_in_steps() {
        assert_eq!(migrate(OLD, (1, 6, 2), (1, 12, 1)).unwrap(), NEW);
        let halfway = migrate(OLD, (1, 6, 2), (1, 7, 1)).unwrap();
        assert!(halfway.contains("transfer to") && !halfway.contains("upstream"), "{halfway}");
        assert_eq!(migrate(&halfway, (1, 7, 1), (1, 8, 0)).unwrap(), NEW);
    }

    #[test]
    fn a_recent_corefile_stays_and_a_very_old_one_is_refused() {
        assert_eq!(migrate(OLD, (1, 8, 0), (1, 99, 0)).unwrap(), OLD);
        assert_eq!(migrate(OLD, (1, 3, 1), (1, 8, 0)), Err(TooOld));
    }
}
