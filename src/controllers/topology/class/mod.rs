//! The ClusterClass controller: it owns the class's templates, and publishes its variables.

mod status;

use self::status::Template;
use crate::api::core::{ClassTemplateReference, ClassVariable, Cluster, ClusterClass};
use crate::api::keys::finalizer;
use crate::contract;
use crate::extension::Extensions;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};

#[derive(Default)]
pub(super) struct ClassController {
    extensions: Extensions,
}

impl Controller for ClassController {
    type Object = ClusterClass;
    const NAME: &'static str = "clusterclass";
    const FINALIZER: Option<&'static str> = None;

    async fn reconcile(&self, class: &mut ClusterClass, pass: &Pass) -> Result<Outcome> {
        // Admission guards a class that is in use, unless its deletion was accepted while it had the finalizer.
        if class.has_finalizer(finalizer::CLASS_IN_USE) && !(class.is_deleting() && is_in_use(pass, class).await?) {
            class.metadata.finalizers.iter_mut().for_each(|all| all.retain(|it| it != finalizer::CLASS_IN_USE));
        }

        let discovered = self.discover(class, pass).await;
        let variables_ready = match &discovered {
            Ok(discovered) => status::publish_variables(class, discovered),
            Err(error) => status::discovery_failed(error.to_string()),
        };
        class.status.conditions.set(variables_ready);

        let mut templates = Vec::new();
        for reference in class.templates() {
            templates.push((reference, claim(pass, class, reference).await?));
        }
        let versions = status::reference_versions(&templates);
        class.status.conditions.set(versions);
        discovered.map(|_| Outcome::Idle)
    }
}

impl ClassController {
    /// The variables that each patch's extension defines.
    async fn discover(&self, class: &ClusterClass, pass: &Pass) -> Result<Vec<(String, Vec<ClassVariable>)>> {
        let mut discovered = Vec::new();
        for source in class.discoveries() {
            let variables = self.extensions.of(pass).await?.discover_variables(source.handler, source.settings).await?;
            discovered.push((source.patch.to_owned(), variables));
        }
        Ok(discovered)
    }
}

/// Asks the API server, which alone can say that no Cluster names the class.
async fn is_in_use(pass: &Pass, class: &ClusterClass) -> Result<bool> {
    let clusters = pass.within("").ignoring_status().live().list::<Cluster>().await?;
    Ok(clusters.iter().any(|cluster| cluster.is_of(class)))
}

/// Makes the class an owner of the template, so that the template goes when its last class does.
async fn claim(pass: &Pass, class: &ClusterClass, reference: &ClassTemplateReference) -> Result<Template> {
    let reader = pass.ignoring_status();
    let served = match contract::resolve(&reader, reference.group(), &reference.kind).await? {
        Ok(served) => served,
        Err(cause) => return Ok(Template::Missing(cause.to_string())),
    };
    let Some(mut template) = reader.get_dynamic(&served.resource, &reference.name).await? else {
        return Ok(Template::Missing(format!("{} {} does not exist", reference.kind, reference.name)));
    };
    if !template.is_deleting() && !class.is_deleting() {
        pass.edit(&mut template, |template| template.set_owner(class.as_owner())).await?;
    }
    Ok(Template::Found { latest_api_version: served.resource.api_version })
}
