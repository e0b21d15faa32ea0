//! `image`.

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::DecimalBytes;
use jiff::Timestamp;

use crate::cli::arguments::{Namespace, Output};
use crate::cli::console::Console;
use crate::cli::table::{self, age};
use crate::cli::terminal::prose;
use crate::client::{images, version};
use crate::commands::image_load::{self, Loaded};
use crate::docker::image::Listed;
use crate::docker::load::Source;
use crate::home::Home;
use crate::setup;

#[derive(Subcommand)]
pub(crate) enum Image {
    /// Get every image that `up` needs and Docker lacks: pulled if it can be, and otherwise built
    Build {
        /// The Kubernetes version of the nodes; may be repeated [default: that of `up`]
        #[arg(long, value_name = "VERSION", value_parser = version::as_asked)]
        kubernetes_version: Vec<String>,
        /// Build capdock's own images, whatever is there or could be pulled
        #[arg(long)]
        force: bool,
        /// Also get the image that `up --registry` needs
        #[arg(long)]
        registry: bool,
        /// Build only the image of this binary, for a daemon in a cluster
        #[arg(long, conflicts_with_all = ["kubernetes_version", "force", "registry"])]
        daemon: bool,
    },
    /// Put images into every node of a cluster, and into those that join later
    Load(Load),
    /// List the images in Docker that capdock can use
    #[command(alias = "ls")]
    List(Output),
}

#[derive(Args)]
pub(crate) struct Load {
    /// An image in Docker, an archive, or - for an archive on standard input. An archive's path begins with . or /,
    /// or ends in .tar, .tar.gz or .tgz
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,
    /// The cluster's name [default: the only cluster, or else capdock]
    #[arg(long, short = 'c', value_name = "NAME", visible_alias = "cluster")]
    name: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
}

impl Image {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let lines = |names: Vec<String>| names.join("\n") + "\n";
        match self {
            Self::Build { daemon: true, .. } => Ok(lines(vec![images::daemon(console).await?])),
            Self::Build { kubernetes_version, force: false, registry, .. } => {
                Ok(lines(images::obtain(&kubernetes_version, registry, console).await?))
            }
            Self::Build { kubernetes_version, force: true, registry, .. } => {
                Ok(lines(images::rebuild(&kubernetes_version, registry, console).await?))
            }
            Self::Load(load) => load.run(console).await.map(prose),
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

impl Load {
    async fn run(self, console: &Console) -> Result<String> {
        let sources: Vec<_> = self.images.into_iter().map(source).collect();
        let management = setup::connect(&Home::locate()?, console).await?;
        let cluster = match &self.name {
            Some(name) => self.namespace.cluster(name),
            None => self.namespace.usual(super::DEFAULT_NAME, &management.client).await?,
        };
        let loaded = image_load::run(&management, &cluster, &sources, console).await?;
        Ok(loaded.iter().map(outcome).collect())
    }
}

/// No image's name begins like a path, so what is meant never depends on the files that happen to be here.
fn source(text: String) -> Source {
    let is_path = text.starts_with(['.', '/']) || [".tar", ".tar.gz", ".tgz"].iter().any(|end| text.ends_with(end));
    if is_path || text == "-" { Source::Archive(text.into()) } else { Source::Engine(text) }
}

fn outcome(Loaded { name, sent, skipped }: &Loaded) -> String {
    let nodes = |count: &usize| if *count == 1 { "1 node".to_owned() } else { format!("{count} nodes") };
    match (sent, skipped) {
        (0, 0) => format!("{name}: to be loaded into the nodes that come\n"),
        (0, _) => format!("{name}: already in {}\n", nodes(skipped)),
        (_, 0) => format!("{name}: loaded into {}\n", nodes(sent)),
        _ => format!("{name}: loaded into {}, already in {skipped}\n", nodes(sent)),
    }
}

fn row(image: &Listed) -> [String; 4] {
    let size = DecimalBytes(image.size_bytes).to_string().replace(' ', "");
    [image.name.clone(), image.role.to_string(), size, age(Some(image.created), Timestamp::now())]
}
