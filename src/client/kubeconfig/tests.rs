use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use tempfile::tempdir;

use super::entries::tests::access;
use super::*;
use crate::render::yaml;

const WORK: &str = "\
apiVersion: v1
kind: Config
current-context: work
x-team: {owner: platform}
clusters:
- name: work
  cluster: {server: 'https://work.example', x-unknown: '007'}
contexts:
- name: work
  context: {cluster: work, user: work}
users:
- name: work
  user:
    exec: {command: login, args: ['yes', '1.10', '0644', '1e3', '~', ''], env: null}
";

fn demo() -> ClusterName {
    ClusterName { namespace: "default".into(), name: "demo".into() }
}

fn contexts(files: &[&Path]) -> Contexts {
    Contexts { files: files.iter().map(PathBuf::from).collect(), home: "/home".into(), keeps_current: false }
}

async fn add(files: &[&Path]) -> Result<Option<PathBuf>, Error> {
    Ok(contexts(files).add(&demo(), &access("https://demo")).await?.map(|added| added.file))
}

fn parsed(path: &Path) -> Value {
    yaml::read(&fs::read_to_string(path).unwrap()).unwrap().remove(0)
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn adding_and_removing_keeps_all_else_however_the_file_was_saved() {
    let expected = yaml::read(WORK).unwrap().remove(0);
    let saved: [(&str, Vec<u8>); 6] = [
        ("plain", WORK.into()),
        ("CRLF", WORK.replace('\n', "\r\n").into()),
        ("byte-order mark", format!("\u{feff}{WORK}").into()),
        ("UTF-16", format!("\u{feff}{WORK}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("document markers", format!("# mine\n---\n{WORK}---\n").into()),
        ("JSON", serde_json::to_vec_pretty(&expected).unwrap()),
    ];
    for (way, bytes) in saved {
        let folder = tempdir().unwrap();
        let path = folder.path().join("config");
        fs::write(&path, bytes).unwrap();

        add(&[&path]).await.unwrap();
        assert_eq!(parsed(&path)["current-context"], "capdock-demo", "{way}");
        assert_eq!(contexts(&[&path]).remove(&demo()).await.unwrap(), ["capdock-demo"], "{way}");
        assert_eq!(parsed(&path), expected, "{way}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "{way}");
    }
}

#[tokio::test]
async fn empty_files_and_null_lists_take_a_context() {
    for text in ["", "\n", "# nothing yet\n", "{}", "clusters: null\ncontexts: null\nusers: null\n"] {
        let folder = tempdir().unwrap();
        let path = folder.path().join("config");
        fs::write(&path, text).unwrap();
        add(&[&path]).await.unwrap();
        assert_eq!(parsed(&path)["clusters"][0]["cluster"]["server"], "https://demo", "{text:?}");
    }
}

#[tokio::test]
async fn the_earlier_context_comes_back_in_whatever_order_clusters_come_and_go() {
    // `+a` is `up a`, `=a` the same with `--keep-context`, and `-a` is `down a`.
    let cases = [
        ("+a -a", "work"),
        ("+a +a -a", "work"),
        ("=a", "work"),
        ("+a =b -a", "work"),
        ("+a +b -b", "capdock-a"),
        ("+a +b -a", "capdock-b"),
        ("+a +b -a -b", "work"),
        ("+a +b +a -a", "capdock-b"),
        ("+a +b +a -a -b", "work"),
        ("+a +b +c -b -c", "capdock-a"),
    ];
    for (steps, expected) in cases {
        let folder = tempdir().unwrap();
        let path = folder.path().join("config");
        fs::write(&path, WORK).unwrap();
        for (verb, name) in steps.split(' ').map(|step| step.split_at(1)) {
            let contexts = contexts(&[&path]).keeping_current(verb == "=");
            let cluster = ClusterName { name: name.into(), ..demo() };
            match verb {
                "-" => drop(contexts.remove(&cluster).await.unwrap()),
                _ => drop(contexts.add(&cluster, &access(name)).await.unwrap()),
            }
        }
        assert_eq!(parsed(&path)["current-context"], expected, "{steps}");
    }
}

#[tokio::test]
async fn an_earlier_context_comes_back_from_any_file_but_not_once_it_is_deleted() {
    for (other, expected) in [(WORK, "work"), ("", "")] {
        let folder = tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
        fs::write(&first, "current-context: work").unwrap();
        add(&[&first, &second]).await.unwrap();
        fs::write(&second, other).unwrap();

        contexts(&[&first, &second]).remove(&demo()).await.unwrap();

        assert_eq!(parsed(&first)["current-context"], expected);
    }
}

#[tokio::test]
async fn a_new_file_is_private() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(".kube/config");
    add(&[&path]).await.unwrap();
    assert_eq!(mode(&path), 0o600);
}

#[tokio::test]
async fn links_and_permissions_survive() {
    let folder = tempdir().unwrap();
    let [real, soft, hard] = ["real", "soft", "hard"].map(|name| folder.path().join(name));
    fs::write(&real, WORK).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink("real", &soft).unwrap();

    add(&[&soft]).await.unwrap();
    assert!(soft.is_symlink());
    assert_eq!((parsed(&real)["current-context"].as_str(), mode(&real)), (Some("capdock-demo"), 0o640));

    fs::hard_link(&real, &hard).unwrap();
    contexts(&[&soft]).remove_all().await.unwrap();
    assert_eq!(parsed(&hard)["current-context"], "work");
}

#[tokio::test]
async fn of_a_list_the_first_file_that_exists_is_written_and_all_are_cleaned() {
    let folder = tempdir().unwrap();
    let [missing, first, second] = ["missing", "first", "second"].map(|name| folder.path().join(name));
    assert_eq!(add(&[&missing, &second]).await.unwrap(), Some(second.clone()));
    fs::write(&first, WORK).unwrap();
    assert_eq!(add(&[&missing, &first, &second]).await.unwrap(), Some(first.clone()));

    contexts(&[&missing, &first, &second]).remove(&demo()).await.unwrap();
    assert!(!missing.exists());
    for path in [first, second] {
        assert!(!fs::read_to_string(path).unwrap().contains("capdock"));
    }
}

#[tokio::test]
async fn a_file_with_nothing_to_remove_is_not_rewritten() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("config");
    fs::write(&path, WORK).unwrap();
    assert!(contexts(&[&path]).remove_all().await.unwrap().is_empty());
    assert_eq!(fs::read_to_string(path).unwrap(), WORK);
}

#[tokio::test]
async fn a_malformed_file_is_left_untouched() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("config");
    fs::write(&path, "clusters: [\n").unwrap();
    assert!(matches!(contexts(&[&path]).check(), Err(Error::Malformed { .. })));
    assert!(matches!(add(&[&path]).await, Err(Error::Malformed { .. })));
    assert_eq!(fs::read_to_string(path).unwrap(), "clusters: [\n");
}

#[tokio::test(start_paused = true)]
async fn the_lock_of_another_is_waited_for_and_never_broken() {
    let folder = tempdir().unwrap();
    let (path, lock) = (folder.path().join("config.yaml"), folder.path().join("config.yaml.lock"));
    fs::write(&lock, "").unwrap();
    assert!(matches!(add(&[&path]).await, Err(Error::Locked { lock: named }) if named == lock));
    assert!(lock.exists() && !path.exists());

    let other_writer = async {
        fs::write(&path, WORK).unwrap();
        fs::remove_file(&lock).unwrap();
    };
    let files = [path.as_path()];
    let (added, ()) = tokio::join!(biased; add(&files), other_writer);
    added.unwrap();
    assert_eq!(parsed(&path)["contexts"].as_array().unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_kubectl_is_rewriting_is_taken_neither_for_empty_nor_for_malformed() {
    let folder = tempdir().unwrap();
    let (path, lock) = (folder.path().join("config"), folder.path().join("config.lock"));
    let contexts = contexts(&[&path]);
    for written_so_far in ["", "clusters: ["] {
        add(&[&path]).await.unwrap();
        let whole = fs::read(&path).unwrap();
        fs::write(&lock, "").unwrap();
        fs::write(&path, written_so_far).unwrap();
        let kubectl = async {
            fs::write(&path, whole).unwrap();
            fs::remove_file(&lock).unwrap();
        };

        contexts.check().unwrap();
        let (removed, ()) = tokio::join!(biased; contexts.remove_all(), kubectl);
        assert_eq!(removed.unwrap(), ["capdock-demo"]);
    }
}

async fn context_of(contexts: &Contexts, server: &str) -> String {
    contexts.add(&demo(), &access(server)).await.unwrap().unwrap().context
}

#[tokio::test]
async fn the_context_of_a_moved_cluster_outlives_its_home_and_is_reclaimed_only_for_that_cluster() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("config");
    let source = contexts(&[&path]);
    add(&[&path]).await.unwrap();

    source.release(&[demo()]).await.unwrap();

    assert_eq!(context_of(&source, "https://namesake").await, "capdock-demo_2");
    assert_eq!(source.remove_all().await.unwrap(), ["capdock-demo_2"]);
    let target = Contexts { home: folder.path().into(), ..contexts(&[&path]) };
    assert_eq!(context_of(&target, "https://demo").await, "capdock-demo");
    assert_eq!(target.remove(&demo()).await.unwrap(), ["capdock-demo"]);
}

#[tokio::test]
async fn a_namesake_of_any_sort_in_any_file_stays_as_it_is() {
    let namesakes = [
        "clusters: [{name: capdock-demo, cluster: {server: 'https://mine'}}]",
        "users: [{name: capdock-demo, user: {token: mine}}]",
        "contexts: [{name: capdock-demo, context: {cluster: mine}}]",
        "users: [{name: capdock-demo, user: {extensions: [{name: capdock, extension: \
         {version: 1, home: /, namespace: default, cluster: demo}}]}}]",
    ];
    for (text, at) in namesakes.into_iter().flat_map(|text| [(text, 0), (text, 1)]) {
        let folder = tempdir().unwrap();
        let files = ["first", "second"].map(|name| folder.path().join(name));
        fs::write(&files[0], "").unwrap();
        fs::write(&files[at], text).unwrap();
        let (contexts, before) = (contexts(&[&files[0], &files[1]]), parsed(&files[at]));

        for _ in 0..2 {
            assert_eq!(context_of(&contexts, "https://demo").await, "capdock-demo_2", "{text}");
        }
        assert_eq!(contexts.remove(&demo()).await.unwrap(), ["capdock-demo_2"], "{text}");

        let after = parsed(&files[at]);
        assert!(before.as_object().unwrap().iter().all(|(list, entries)| after[list] == *entries), "{after}");
    }
}

#[tokio::test]
async fn an_entry_is_known_however_the_home_was_spelt_and_also_once_the_home_is_gone() {
    let folder = tempdir().unwrap();
    let [path, home, link] = ["config", "home", "link"].map(|name| folder.path().join(name));
    symlink("home", &link).unwrap();
    let spellings = [home.clone(), link.clone(), link.join(""), home.join(""), home.join("../home/.")];
    for (written, used) in spellings.iter().flat_map(|written| spellings.iter().map(move |used| (written, used))) {
        // A mark may hold the path as it was given.
        let mark = json!({"version": 1, "home": written, "namespace": "default", "cluster": "demo"});
        let context = json!({"cluster": "capdock-demo", "extensions": [{"name": "capdock", "extension": mark}]});
        let text = json!({"contexts": [{"name": "capdock-demo", "context": context}]}).to_string();
        let contexts = Contexts { home: used.clone(), ..contexts(&[&path]) };

        fs::create_dir(&home).unwrap();
        fs::write(&path, &text).unwrap();
        assert_eq!(context_of(&contexts, "https://demo").await, "capdock-demo", "{written:?} {used:?}");
        fs::remove_dir(&home).unwrap();
        fs::write(&path, &text).unwrap();
        assert_eq!(contexts.remove_all().await.unwrap(), ["capdock-demo"], "{written:?} {used:?}");
    }
}
