//! `image`.

use anyhow::Result;
use clap::Subcommand;
use indicatif::DecimalBytes;
use jiff::Timestamp;

use crate::backend::docker::image::{DEFAULT_KUBERNETES_VERSION, Listed};
use crate::cli::arguments::Output;
use crate::cli::console::Console;
use crate::cli::table::{self, age};
use crate::management::clusters::{images, version};

#[derive(Subcommand)]
pub(crate) enum Image {
    /// Get every image that `up` needs and Docker lacks: pulled if it can be, and otherwise built
    Build {
        /// The Kubernetes version of the nodes; may be repeated
        #[arg(long, value_name = "VERSION", default_value = DEFAULT_KUBERNETES_VERSION)]
        #[arg(value_parser = version::complete)]
        kubernetes_version: Vec<String>,
        /// Build capdock's own images, whatever is there or could be pulled
        #[arg(long)]
        force: bool,
        /// Build only the image of this binary, for a daemon in a cluster
        #[arg(long, conflicts_with_all = ["kubernetes_version", "force"])]
        daemon: bool,
    },
    /// List the images in Docker that capdock can use
    #[command(alias = "ls")]
    List(Output),
}

impl Image {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let lines = |names: Vec<String>| names.join("\n") + "\n";
        match self {
            Self::Build { daemon: true, .. } => Ok(lines(vec![images::daemon(console).await?])),
            Self::Build { kubernetes_version, force: false, .. } => {
                Ok(lines(images::obtain(&kubernetes_version, console).await?))
            }
            Self::Build { kubernetes_version, force: true, .. } => {
                Ok(lines(images::rebuild(&kubernetes_version, console).await?))
            }
            Self::List(output) => output.render(&images::list().await?, |images| {
                if images.is_empty() {
                    console.say("There are no images. `capdock up` and `capdock image build` get them.");
                    return String::new();
                }
                table::render(["NAME", "ROLE", "SIZE", "AGE"], images.iter().map(row))
            }),
        }
    }
}

fn row(image: &Listed) -> [String; 4] {
    let size = DecimalBytes(image.size_bytes).to_string().replace(' ', "");
    [image.name.clone(), image.role.to_string(), size, age(Some(image.created), Timestamp::now())]
}
