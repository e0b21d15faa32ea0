use serde_json::json;
use tempfile::tempdir;

use super::*;

const CLUSTER: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
  labels: {team: a}
";
const NOTES: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: demo
  labels: {team: a}
data:
  script: |
    one
    two
";

async fn values(path: &Path) -> Result<Vec<Value>, Error> {
    Ok(documents(read(vec![path.to_owned()]).await?)?.into_iter().map(|document| document.value).collect())
}

fn complaint(text: &str) -> String {
    let checked = documents([Source::new("c.yaml", text)]).and_then(|documents| check(&documents));
    checked.err().map(|error| error.to_string()).unwrap_or_default()
}

#[tokio::test]
async fn a_manifest_reads_the_same_however_it_was_saved() {
    let plain = format!("{CLUSTER}---\n{NOTES}");
    let expected = yaml::read(&plain).unwrap();
    let [cluster, notes] = [&expected[0], &expected[1]];
    let anchored = NOTES
        .replace("name: demo", "name: &name demo")
        .replace("labels: {team: a}", "<<: {name: *name, labels: {team: a}}");
    let saved: [(&str, Vec<u8>); 9] = [
        ("CRLF", plain.replace('\n', "\r\n").into()),
        ("joined with their marks", format!("\u{feff}{CLUSTER}\u{feff}---\n{NOTES}").into()),
        (
            "PowerShell",
            format!("\u{feff}{plain}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        ("empty documents", format!("# é\n---\n---\n{CLUSTER}--- # none\n\n---\n{NOTES}...\n---\n").into()),
        ("merged", format!("{CLUSTER}---\n{anchored}").into()),
        ("List", format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": expected})).into()),
        ("JSON with tabs", format!("{cluster:#}\n---\n{notes:#}").replace("  ", "\t").into()),
        ("jq", format!("{cluster:#}\n{notes:#}\n").into()),
        ("JSON on one line", format!("{cluster}{notes}").into()),
    ];
    let folder = tempdir().unwrap();
    let file = folder.path().join("cluster.yaml");
    for (way, bytes) in saved {
        fs::write(&file, bytes).unwrap();
        assert_eq!(values(&file).await.unwrap_or_else(|error| panic!("{way}: {error}")), expected, "{way}");
    }
}

#[tokio::test]
async fn a_folder_gives_its_manifests_by_name_and_nothing_else() {
    let folder = tempdir().unwrap();
    assert!(values(folder.path()).await.unwrap_err().to_string().contains("holds no .yaml"));
    for (name, text) in [("b.YML", NOTES), ("a.yaml", CLUSTER), ("README.md", "["), ("._a.yaml", "[")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(values(folder.path()).await.unwrap(), yaml::read(&format!("{CLUSTER}---\n{NOTES}")).unwrap());
}

#[tokio::test]
async fn a_file_past_the_size_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((MAX_MEBIBYTES << 20) as u64 + 1).unwrap();
    assert!(values(file.path()).await.unwrap_err().to_string().ends_with("larger than 16 MiB"));
}

#[test]
fn a_mistake_is_named_with_its_file_line_document_and_field() {
    let after_notes = |cluster: String| format!("---\n---\n{NOTES}---\n{cluster}");
    let cases = [
        (CLUSTER.to_owned(), ""),
        (
            after_notes(format!("{CLUSTER}spec:\n  clusterNetwork:\n    pods:\n      cidrblock: []\n")),
            "c.yaml:21, document 2: Cluster demo: spec.clusterNetwork.pods.cidrblock: unknown field; did you mean cidrBlocks?",
        ),
        (
            format!("{CLUSTER}spec:\n  availabilityGates:\n  - conditionType: A\n  - conditionType: 7\n"),
            "c.yaml:9, document 1: Cluster demo: spec.availabilityGates[1].conditionType: must be a string; put it in quotes",
        ),
        (
            format!("kind: List\nitems:\n- {}", CLUSTER.replace("labels", "lables").replace('\n', "\n  ")),
            "c.yaml:7, document 1: Cluster demo: metadata.lables: unknown field; did you mean labels?",
        ),
        (
            CLUSTER.replace("Cluster", "Clustre"),
            "c.yaml:2, document 1: Clustre demo: kind: unknown kind; did you mean Cluster?",
        ),
        (
            CLUSTER.replace("Cluster", "DockerCluster"),
            "c.yaml:1, document 1: DockerCluster demo: apiVersion: wrong group; did you mean infrastructure.cluster.x-k8s.io/v1beta2?",
        ),
        (CLUSTER.replace("  name: demo\n", ""), "c.yaml:3, document 1: Cluster: metadata.name: is missing"),
        ("just words".to_owned(), "c.yaml:1, document 1: expected an object with an apiVersion, a kind and a name"),
    ];
    for (text, expected) in cases {
        assert_eq!(complaint(&text), expected);
    }
}

#[test]
fn dropped_versions_are_refused_with_what_to_do_and_kinds_of_other_providers_pass() {
    let dropped = complaint(&CLUSTER.replace("v1beta2", "v1alpha4"));
    assert!(dropped.contains("v1alpha4 is not served; use") && dropped.contains("v1beta1"), "{dropped}");
    let foreign =
        "{apiVersion: infrastructure.cluster.x-k8s.io/v1alpha4, kind: KindCluster, metadata: {name: a}, x: 1}";
    assert_eq!(complaint(foreign), "");
}
