//! Making an object from a `*Template`.

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::json;

use super::{Error, find, resolve};
use crate::api::common::TemplateMeta;
use crate::api::core::Cluster;
use crate::api::keys::annotation;
use crate::object::patch::between as patch_between;
use crate::object::{Dynamic, Object, Reference};
use crate::runtime::{Pass, Reader, Result};

/// The template, if it exists. The Cluster becomes an owner, so that the template goes when the Cluster does.
pub(crate) async fn claim_template(pass: &Pass, cluster: &Cluster, reference: &Reference) -> Result<Option<Dynamic>> {
    let Some(found) = find(&pass.ignoring_status(), reference).await? else { return Ok(None) };
    let mut template = found.object;
    if !template.is_deleting() && !cluster.is_deleting() {
        pass.edit(&mut template, |template| template.set_owner(cluster.as_owner())).await?;
    }
    Ok(Some(template))
}

/// The kind of the objects that are made from templates of this kind.
pub(crate) fn cloned_kind(template_kind: &str) -> &str {
    template_kind.strip_suffix("Template").unwrap_or(template_kind)
}

/// The object that the template describes, still without a name.
pub(crate) fn instantiate(template: &Dynamic) -> Result<Dynamic, Error> {
    let ApiResource { group, version, kind, .. } = &template.resource;
    let not_a_template = || Error::NotATemplate { kind: kind.clone(), name: template.name().to_owned() };
    // v1beta2 has no empty objects, so an older template that sets nothing is stored without a spec.
    let sets_nothing = kind.ends_with("Template") && template.body.get("spec").is_none_or(|spec| *spec == json!({}));
    let mut body: serde_json::Map<_, _> =
        template.field("spec.template").or(sets_nothing.then(Default::default)).ok_or_else(not_a_template)?;
    let metadata = body.remove("metadata").map(serde_json::from_value::<TemplateMeta>).transpose();
    let TemplateMeta { labels, annotations } = metadata.map_err(|_| not_a_template())?.unwrap_or_default();

    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, cloned_kind(kind)));
    let mut clone = Dynamic { resource, metadata: Default::default(), body: body.into() };
    (clone.metadata.labels, clone.metadata.annotations) = (Some(labels), Some(annotations));
    clone.set_annotation(annotation::CLONED_FROM_NAME, template.name());
    clone.set_annotation(annotation::CLONED_FROM_GROUP_KIND, format!("{kind}.{group}"));
    Ok(clone)
}

/// The part as its template describes it, if it has a template and that still exists.
pub(crate) async fn origin_of(reader: &Reader, part: &Dynamic) -> Result<Option<Dynamic>> {
    let group_kind = part.annotation(annotation::CLONED_FROM_GROUP_KIND).and_then(|text| text.split_once('.'));
    let Some(((kind, group), name)) = group_kind.zip(part.annotation(annotation::CLONED_FROM_NAME)) else {
        return Ok(None);
    };
    let reader = reader.ignoring_status();
    let Ok(served) = resolve(&reader, group, kind).await? else { return Ok(None) };
    Ok(served.get(&reader, name).await?.and_then(|template| instantiate(&template.object).ok()))
}

/// The part as if it had been made like `model` rather than like `origin`. What its provider has added to its spec
/// stays. With no `origin` that cannot be told apart, and only the fields stay that the contract has a provider set.
pub(crate) fn remodel(part: &Dynamic, origin: Option<&Dynamic>, model: &Dynamic) -> Dynamic {
    let spec_of = |object: &Dynamic| object.body.get("spec").cloned().unwrap_or_else(|| json!({}));
    let mut spec = spec_of(part);
    let before = origin.map(spec_of).unwrap_or_else(|| {
        let mut given = spec.clone();
        json_patch::merge(&mut given, &json!({"providerID": null, "failureDomain": null}));
        given
    });
    if let Some(difference) = patch_between(&before, &spec_of(model)) {
        json_patch::merge(&mut spec, &difference);
    }

    let mut part = Dynamic { resource: model.resource.clone(), ..part.clone() };
    part.body["spec"] = spec;
    model.labels().iter().for_each(|(key, value)| part.set_label(key, value));
    model.annotations().iter().for_each(|(key, value)| part.set_annotation(key, value));
    part
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remodelled_part_keeps_what_its_provider_has_added() {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.org", "v1", "Box"));
        let made_from = |template: &str, spec| {
            let object = json!({"metadata": {"annotations": {annotation::CLONED_FROM_NAME: template}}, "spec": spec});
            Dynamic::decode(&resource, &object.to_string()).unwrap()
        };
        let part = made_from("small", json!({"size": 1, "disk": true, "providerID": "box://a", "slot": 7}));
        let (origin, model) =
            (made_from("small", json!({"size": 1, "disk": true})), made_from("big", json!({"size": 2})));

        let remodelled = remodel(&part, Some(&origin), &model);

        assert_eq!(remodelled, made_from("big", json!({"size": 2, "providerID": "box://a", "slot": 7})));
        assert_eq!(remodel(&remodelled, Some(&model), &model), remodelled);
        assert_eq!(remodel(&part, None, &model), made_from("big", json!({"size": 2, "providerID": "box://a"})));
    }

    #[test]
    fn a_template_without_a_spec_makes_an_object_without_one_but_any_other_object_makes_none() {
        let clone_of = |kind, object: serde_json::Value| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.org", "v1", kind));
            instantiate(&Dynamic::decode(&resource, &object.to_string()).unwrap())
        };

        assert!(clone_of("BoxTemplate", json!({"metadata": {}})).unwrap().body == json!({}));
        assert!(clone_of("BoxTemplate", json!({"metadata": {}, "spec": {"size": 1}})).is_err());
        assert!(clone_of("Box", json!({"metadata": {}})).is_err());
    }

    #[test]
    fn a_clone_takes_the_inner_metadata_and_not_the_template_s_own() {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.org", "v1", "BoxTemplate"));
        let template = json!({
            "metadata": {"name": "small", "labels": {"outer": ""}},
            "spec": {"template": {"metadata": {"labels": {"inner": ""}}, "spec": {"size": 1}}},
        });

        let clone = instantiate(&Dynamic::decode(&resource, &template.to_string()).unwrap()).unwrap();

        let annotations = json!({annotation::CLONED_FROM_NAME: "small", annotation::CLONED_FROM_GROUP_KIND: "BoxTemplate.example.org"});
        let want = json!({
            "apiVersion": "example.org/v1", "kind": "Box",
            "metadata": {"labels": {"inner": ""}, "annotations": annotations},
            "spec": {"size": 1},
        });
        assert_eq!((clone.resource.plural.as_str(), clone.encode().unwrap()), ("boxes", want));
    }
}
