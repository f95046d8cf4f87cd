//! `podgraft inject`, against kubectl and against the webhook.

use crate::harness::*;

#[test]
fn what_it_prints_means_the_same_to_kubectl_as_what_it_read() {
    let file = "tests/fixtures/scalars.yaml";
    let as_kubectl_reads =
        |manifest: String| kubectl("label --local -o json -f - read=yes").input(manifest).ok();
    let objects = |json: String| -> Vec<Value> {
        serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect()
    };
    let expected = objects(as_kubectl_reads(std::fs::read_to_string(file).unwrap()));
    assert_eq!(expected.len(), 2);
    for output in ["yaml", "json"] {
        assert_eq!(
            objects(as_kubectl_reads(podgraft(&format!("inject -f {file} -o {output}")).ok())),
            expected,
            "{output}"
        );
    }
}

#[test]
fn its_result_is_the_webhooks() {
    let (_turn, ns) = (shared(), Namespace::new("offline"));
    let env = json!([{"name": "SERVICE", "value": "$(PODGRAFT_WORKLOAD).$(PODGRAFT_NAMESPACE)"}]);
    let injectors = [
        injector(
            "a",
            &json!({"agent": {"env": env, "imagePullSecrets": [{"name": "pull"}]}, "podLabels": {"a": "b"}}),
        ),
        injector(
            "b",
            &json!({"agent": {"runtime": "python", "path": "/bin", "delivery": "Helper"}, "sidecars": [{"name": "side", "image": BUSYBOX}]}),
        ),
    ];
    ns.inject(&injectors);
    let container = json!({"envFrom": [{"secretRef": {"name": "s"}}], "resources": {"requests": {"memory": "10Mi"}}});
    let pod =
        merged(pod("web", &container), &json!({"spec": {"automountServiceAccountToken": false}}));
    let input = format!("{}\n{}\n{pod}", injectors[0], injectors[1]);
    let offline = ns
        .podgraft(&format!(
            "inject -f - -o json --kube-version {}",
            text(&get("/version")["gitVersion"])
        ))
        .input(input)
        .json()["items"][0]
        .take();

    // kube-system never reaches the webhook, so there the API server only fills in defaults.
    let defaulted =
        kubectl("create -n kube-system --dry-run=server -o json -f -").input(offline).json();
    let admitted = ns.dry_run(&pod).unwrap();
    for part in ["/spec", "/metadata/labels", "/metadata/annotations"] {
        assert_eq!(defaulted.pointer(part), admitted.pointer(part));
    }
    assert_has(grafts(&admitted), ",b=v1:");
}
