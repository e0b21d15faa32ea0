use std::collections::BTreeMap;

use super::*;

fn item(kind: Kind, name: &str, labels: &[(&str, &str)]) -> Item {
    let labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Item { kind, name: name.into(), id: name.into(), labels, ..Item::default() }
}

/// An item of the cluster `demo` that has this ID.
fn member(kind: Kind, name: &str, id: &str, more: &[(&str, &str)]) -> Item {
    let place = [
        ("capdock.cluster-format", "1"),
        ("capdock.cluster-id", id),
        ("capdock.namespace", "default"),
        ("io.x-k8s.kind.cluster", "demo"),
    ];
    item(kind, name, &[&place, more].concat())
}

fn claim(id: &str, home: &str) -> Item {
    member(Kind::Volume, &format!("claim-{id}"), id, &[("capdock.claimed-by", home)])
}

fn node(name: &str, id: &str, creator: &str) -> Item {
    let labels = [("capdock.created-by", creator), ("capdock.machine", name), ("capdock.machine-uid", "first")];
    member(Kind::Container, name, id, &labels)
}

fn running(item: Item) -> Item {
    Item { is_running: true, ..item }
}

/// The cluster `demo`, whose ID is `live`, with the machine `a` and the moved machine `b`.
fn owners() -> Owners {
    let key = |name: &str| ("default".to_owned(), name.to_owned());
    Owners {
        cluster_ids: ["live".to_owned()].into(),
        settled: [key("demo")].into(),
        machines: [(key("a"), "first".to_owned()), (key("b"), "second".to_owned())].into(),
    }
}

fn pruned(owners: &Owners, inventory: &[Item]) -> Vec<String> {
    let gone = BTreeMap::from([("wiped".to_owned(), "it is gone".to_owned())]);
    Scope { own: Some("ours"), owners, knows_since: None, gone: &gone }
        .leftovers(inventory)
        .into_iter()
        .map(|it| it.name)
        .collect()
}

#[test]
fn only_what_is_surely_ours_and_has_no_owner_is_left_over() {
    let newer = member(Kind::Container, "x", "old", &[("capdock.created-by", "ours"), ("capdock.cluster-format", "2")]);
    let cases: [(&str, Vec<Item>, &[&str]); 13] = [
        ("in use", vec![node("a", "live", "ours"), claim("live", "ours")], &[]),
        ("moved here", vec![node("b", "live", "other"), claim("live", "ours")], &[]),
        ("its machine is gone", vec![node("x", "live", "ours"), claim("live", "ours")], &["x"]),
        ("an earlier cluster of the name", vec![node("b", "old", "ours"), claim("old", "ours")], &["b", "claim-old"]),
        ("its machine outlives its cluster", vec![node("a", "old", "ours")], &[]),
        ("another home's", vec![node("x", "old", "other"), claim("old", "other")], &[]),
        ("moved away", vec![node("x", "old", "ours"), claim("old", "other")], &[]),
        ("changing hands", vec![node("x", "old", "ours"), claim("old", "ours"), claim("old", "other")], &[]),
        ("released", vec![node("x", "old", "ours"), claim("old", "")], &[]),
        ("unclaimed and stopped", vec![node("x", "old", "ours")], &["x"]),
        ("unclaimed and running", vec![running(node("x", "old", "ours"))], &[]),
        ("kind's", vec![item(Kind::Container, "x", &[("io.x-k8s.kind.cluster", "demo")])], &[]),
        ("a newer version's", vec![newer], &[]),
    ];
    for (case, inventory, expected) in cases {
        assert_eq!(pruned(&owners(), &inventory), expected, "{case}");
    }
}

#[test]
fn a_paused_cluster_may_still_get_its_machines() {
    let paused = Owners { settled: [].into(), ..owners() };
    assert_eq!(pruned(&paused, &[node("x", "live", "ours"), claim("live", "ours")]), [""; 0]);
}

#[test]
fn a_wiped_home_loses_all_but_a_network_that_others_use() {
    let attached = |item| Item { networks: vec!["capdock-wiped".into()], ..item };
    let mut inventory = vec![
        attached(item(Kind::Container, "etcd", &[("capdock.api.home", "wiped")])),
        attached(running(node("a", "old", "wiped"))),
        item(Kind::Container, "other-etcd", &[("capdock.api.home", "other")]),
        claim("old", "wiped"),
        item(Kind::Volume, "images", &[("capdock.registry-format", "1"), ("capdock.created-by", "wiped")]),
        item(Kind::Volume, "saved", &[("capdock.snapshot-of", "wiped")]),
        item(Kind::Volume, "our-saved", &[("capdock.snapshot-of", "ours")]),
        item(Kind::Network, "capdock-wiped", &[("capdock.network-format", "1")]),
        item(Kind::Network, "capdock-ours", &[("capdock.network-format", "1")]),
    ];
    assert_eq!(pruned(&owners(), &inventory), ["etcd", "a", "claim-old", "images", "saved", "capdock-wiped"]);

    inventory.push(attached(item(Kind::Container, "database", &[])));
    assert_eq!(pruned(&owners(), &inventory), ["etcd", "a", "claim-old", "images", "saved"]);
}

#[test]
fn a_running_cluster_that_is_older_than_the_api_is_in_doubt_with_all_its_parts() {
    let (owners, gone) = (owners(), BTreeMap::new());
    let at = |second| Timestamp::from_second(second).unwrap();
    let scope = Scope { own: Some("ours"), owners: &owners, knows_since: Some(at(10)), gone: &gone };
    for (created, is_running, leftovers, doubts) in [(9, true, 0, 1), (9, false, 3, 0), (11, true, 3, 0)] {
        let first = Item { created: at(created), is_running, ..node("x", "old", "ours") };
        let inventory = [first, node("y", "old", "ours"), claim("old", "ours")];

        assert_eq!((scope.leftovers(&inventory).len(), scope.doubts(&inventory).len()), (leftovers, doubts));
    }
}

#[test]
fn an_earlier_installation_that_runs_goes_only_by_name_and_one_that_has_moved_stays() {
    let [(home, _guard), (moved, _other_guard)] = [(); 2].map(|()| Home::temporary());
    let id = crate::home::Settings::example().id;
    moved.store_settings(&crate::home::Settings::example()).unwrap();
    let part = |kind, place: &Home| {
        let labels = [("capdock.api.home", id.as_str()), ("capdock.api.home-path", place.path().to_str().unwrap())];
        item(kind, &embedded::api_server(&id), &labels)
    };
    let api = || part(Kind::Container, &home);
    let sort = |named: &[String], inventory: &[Item]| {
        let (gone, strangers) = homes::sort(&home, None, named, inventory).unwrap();
        (gone.contains_key(&id), strangers.into_iter().find_map(|stranger| stranger.running))
    };

    assert_eq!(sort(&[], &[api(), node("a", "old", &id)]), (true, None));
    assert_eq!(sort(&[], &[running(api())]), (false, Some("its management API".into())));
    let with_cluster = [api(), running(node("a", "old", &id))];
    assert_eq!(sort(&[], &with_cluster), (false, Some("its clusters demo".into())));
    assert_eq!(sort(std::slice::from_ref(&id), &with_cluster), (true, None));
    assert_eq!(sort(&[], &[part(Kind::Container, &moved), part(Kind::Volume, &home)]), (false, None));
}

#[tokio::test(start_paused = true)]
async fn restores_share_a_home_and_keep_prune_out() {
    let (home, _guard) = Home::temporary();
    let both = (postpone(&home).await.unwrap(), postpone(&home).await.unwrap());
    assert!(matches!(lock::take(&home).await, Err(client::Error::Prune(Error::Busy))));

    drop(both);
    assert!(lock::take(&home).await.is_ok());
}
