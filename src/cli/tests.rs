use clap::CommandFactory;

use super::*;

fn parse(line: &str) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(std::iter::once("capdock").chain(line.split_whitespace()))
}

/// Each visible command with its arguments, a line for each.
fn surface(command: &clap::Command, path: &str) -> String {
    let arguments = command.get_arguments().map(|argument| {
        let short = argument.get_short().map(|short| format!("-{short}|")).unwrap_or_default();
        argument.get_long().map_or(format!(" {}", argument.get_id()).to_uppercase(), |long| format!(" {short}--{long}"))
    });
    match command.has_subcommands() {
        false => format!("{path}{}\n", arguments.collect::<String>()),
        true => {
            let visible = command.get_subcommands().filter(|inner| !inner.is_hide_set());
            visible.map(|inner| surface(inner, &format!("{path} {}", inner.get_name()))).collect()
        }
    }
}

/// Scripts rely on all that is in the snapshot, so it may only grow.
#[test]
fn commands_and_flags_stay_as_promised() {
    Cli::command().debug_assert();
    insta::assert_snapshot!(surface(&Cli::command(), "capdock"));
}

#[test]
fn flags_that_would_be_ignored_and_values_that_cannot_work_are_wrong_usage() {
    let lines = [
        "up --control-planes 2",
        "up --control-planes 0",
        "up --workers -1",
        "up --kubernetes-version latest",
        "up --flavor tiny",
        "up --timeout 5",
        "up -n Team",
        "up --no-cni",
        "up --no-cni --workers 2",
        "up -f cluster.yaml --workers 2",
        "plan --offline",
        "move",
        "move --to-directory a --to-kubeconfig b",
        "move --from-directory a --kubeconfig b",
        "move --to-kubeconfig a --force",
        "down demo --name other",
        "logs --name demo one two",
        "snapshot save demo one --tag two",
        "up --timings -o json",
        "up -o name",
        "down demo --all",
        "get kubeconfig --merge --kubeconfig config",
        "get kubeconfig demo --management",
        "get kubeconfig --management -n team",
        "get kubeconfig --management --kubeconfig config",
        "generate cluster demo --from-config-map-key small",
        "get clusters -A -n team",
        "get clusters -o jsonpath",
        "init --embedded --context kind",
        "init --concurrency 0",
        "init --in-cluster --embedded",
        "init --replicas 2",
        "generate provider --image Capdock",
        "generate provider --local",
        "init --controllers core,capd",
        "init --namespace Team",
        "init --watch-filter a=b",
        "init --log-format yaml",
        "init --diagnostics-address 9440",
        "generate cluster demo --flavor in-memory --from template.yaml",
        "rollout restart deployment/web",
        "snapshot save demo ../up",
        "snapshot delete demo old --all",
    ];
    for line in lines {
        assert_eq!(parse(line).err().map(|error| error.exit_code()), Some(2), "{line}");
    }
}

#[test]
fn clusterctl_spellings_are_understood() {
    let lines = [
        "generate cluster demo --control-plane-machine-count 3 --worker-machine-count=2 --target-namespace team",
        "generate cluster demo -i docker:v1.14.0 -f development --config clusterctl.yaml --write-to cluster.yaml",
        "generate cluster demo --from-config-map templates --from-config-map-key small --list-variables",
        "generate yaml --from template.yaml --list-variables",
        "describe cluster demo --show-conditions all --show-machinesets --show-templates --show-resourcesets --echo",
        "describe cluster --grouping=false -c demo --kubeconfig config --kubeconfig-context kind",
        "get kubeconfig demo --kubeconfig config --kubeconfig-context kind",
        "get kubeconfig demo --namespace team",
        "init --kubeconfig config --kubeconfig-context kind",
        "rollout restart machinedeployment/demo-md-0 -n team",
    ];
    for line in lines {
        assert!(parse(line).is_ok(), "{line}");
    }
}

#[test]
fn every_command_about_a_cluster_takes_its_name_as_an_argument_as_a_flag_or_not_at_all() {
    let commands = "up, down, stop, start, describe, describe cluster, status, logs, get clusters, get machines, \
                    get services, get kubeconfig, rollout status, rollout restart, rollout pause, rollout resume, \
                    snapshot save, snapshot restore, snapshot list, snapshot delete";
    for command in commands.split(", ") {
        for name in ["", "demo", "--name demo", "--cluster demo", "demo -n team"] {
            assert!(parse(&format!("{command} {name}")).is_ok(), "{command} {name}");
        }
    }
    for name in ["", "--name demo", "--cluster demo", "-c demo"] {
        assert!(parse(&format!("image load app:dev {name}")).is_ok(), "{name}");
    }
}

#[test]
fn all_help_fits_80_columns() {
    fn check(command: &mut clap::Command) {
        let help = format!("{}{}", command.render_help(), command.render_long_help());
        let long: Vec<_> = help.lines().filter(|line| terminal::columns(line) > 80).collect();
        assert!(long.is_empty(), "{}: {long:#?}", command.get_name());
        command.get_subcommands_mut().filter(|inner| !inner.is_hide_set()).for_each(check);
    }
    let mut command = Cli::command();
    command.build();
    check(&mut command);
}

#[test]
fn a_cause_is_told_once() {
    let quoting = anyhow!("no route").context("cannot connect: no route").context("cannot list clusters");
    assert_eq!(describe(&quoting), "cannot list clusters: cannot connect: no route");
}
