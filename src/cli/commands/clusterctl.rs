//! The flags of `clusterctl init`, so that a script can switch by changing one word.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use crate::host::Progress;
use crate::install::NAMESPACE;
use crate::render::shell;
use crate::setup::providers::{BadProvider, NamedProvider, NamedProviders, ProviderType};

#[derive(Args)]
#[command(next_help_heading = "As for clusterctl")]
pub(super) struct InitFlags {
    /// Infrastructure providers, as NAME or NAME:VERSION. capdock provides docker; for any other it prints a
    /// `clusterctl init` command
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = named(ProviderType::Infrastructure))]
    infrastructure: Vec<NamedProvider>,
    /// Bootstrap providers, or - for none. capdock provides kubeadm
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = named(ProviderType::Bootstrap))]
    bootstrap: Vec<NamedProvider>,
    /// Control-plane providers, or - for none. capdock provides kubeadm
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = named(ProviderType::ControlPlane))]
    control_plane: Vec<NamedProvider>,
    /// The core provider, which must be cluster-api
    #[arg(long, value_name = "NAME", value_parser = named(ProviderType::Core))]
    core: Option<NamedProvider>,
    /// Add-on providers, for the printed clusterctl command
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = named(ProviderType::Addon))]
    addon: Vec<NamedProvider>,
    /// IPAM providers, for the printed clusterctl command
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = named(ProviderType::Ipam))]
    ipam: Vec<NamedProvider>,
    /// Runtime extension providers, for the printed clusterctl command
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = named(ProviderType::RuntimeExtension))]
    runtime_extension: Vec<NamedProvider>,
    /// Have the printed clusterctl command wait too. capdock always waits for its own providers
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait_providers: Option<bool>,
    /// Fail if the daemon does not serve within so many seconds
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    wait_provider_timeout: Option<u32>,
    /// The configuration file for the printed clusterctl command
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[arg(short = 'n', long, hide = true, value_parser = own_namespace)]
    target_namespace: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = always)]
    validate: Option<bool>,
    #[arg(short = 'v', long = "v", hide = true)]
    verbosity: Option<u8>,
}

impl InitFlags {
    pub(super) fn providers(&self) -> NamedProviders {
        let Self { infrastructure, bootstrap, control_plane, addon, ipam, runtime_extension, .. } = self;
        let lists = [bootstrap, control_plane, infrastructure, ipam, runtime_extension, addon];
        NamedProviders(self.core.iter().chain(lists.into_iter().flatten()).cloned().collect())
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        self.wait_provider_timeout.map(|seconds| Duration::from_secs(seconds.into()))
    }

    /// Says which flags only clusterctl can honour.
    pub(super) fn explain(&self, progress: &dyn Progress) {
        if self.config.is_some() {
            progress.note("--config does not apply to capdock's own providers, which are built in");
        }
        if self.verbosity.is_some() {
            progress.note("-v does not apply to capdock. For more in the daemon's log, set CAPDOCK_LOG=capdock=debug");
        }
    }

    /// The command that installs the providers which capdock does not have, if any were named.
    pub(super) fn command_for_the_rest(&self, kubeconfig: &Path) -> Option<String> {
        let others: Vec<String> = self.providers().others().map(ToString::to_string).collect();
        let quote = |path: &Path| shell::quote(&path.to_string_lossy());
        let flags = [
            self.wait_providers.filter(|&wait| wait).map(|_| "--wait-providers".to_owned()),
            self.wait_provider_timeout.map(|seconds| format!("--wait-provider-timeout {seconds}")),
            self.target_namespace.as_ref().map(|namespace| format!("--target-namespace {namespace}")),
            self.config.as_deref().map(|file| format!("--config {}", quote(file))),
            self.verbosity.map(|level| format!("-v {level}")),
            Some(format!("--kubeconfig {}", quote(kubeconfig))),
        ];
        let flags: Vec<String> = flags.into_iter().flatten().collect();
        (!others.is_empty()).then(|| format!("clusterctl init {} {}", others.join(" "), flags.join(" ")))
    }
}

fn named(type_: ProviderType) -> impl Fn(&str) -> Result<NamedProvider, BadProvider> + Clone + Send + Sync {
    move |text| NamedProvider::parse(type_, text)
}

fn own_namespace(text: &str) -> Result<String, String> {
    let refusal = || format!("capdock always installs into {NAMESPACE}: leave out the flag");
    (text == NAMESPACE).then(|| text.to_owned()).ok_or_else(refusal)
}

fn always(text: &str) -> Result<bool, &'static str> {
    text.parse().ok().filter(|&on| on).ok_or("capdock always checks that nothing else serves its kinds")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: InitFlags,
    }

    fn command(line: &str) -> Result<Option<String>, clap::Error> {
        let Line { flags } = Line::try_parse_from(line.split(' '))?;
        Ok(flags.command_for_the_rest(Path::new("/my home/kubeconfig")))
    }

    #[test]
    fn the_printed_command_has_the_other_providers_and_the_flags_that_bear_on_them() {
        assert_eq!(command("init -i docker:v1.14.0 -b kubeadm -c - --core cluster-api --validate").unwrap(), None);
        assert_eq!(
            command("init -i docker,aws -b k3s:v0.3.0 --addon helm --wait-providers --config c.yaml").unwrap().unwrap(),
            "clusterctl init --bootstrap k3s:v0.3.0 --infrastructure aws --addon helm --wait-providers \
             --config c.yaml --kubeconfig '/my home/kubeconfig'"
        );
    }

    #[test]
    fn flags_that_cannot_be_honoured_are_wrong_usage() {
        for line in ["init -n capi", "init --validate=false", "init -i docker:v1.8.0", "init --wait-provider-timeout 0"]
        {
            assert_eq!(command(line).err().map(|error| error.exit_code()), Some(2), "{line}");
        }
    }
}
