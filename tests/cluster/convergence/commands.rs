//! `explain`, `status` and `rollout`.

use super::*;

#[test]
fn explain_names_each_cause_of_a_missing_agent() {
    let (_turn, ns) = (shared(), Namespace::new("explain"));
    let metadata = json!({"metadata": {"labels": {"tier": "front"}, "annotations": {"podgraft.dev/skip": "skipped", "podgraft.dev/containers": "app"}}});
    let web = merged(pod("web", &json!({})), &metadata);
    let opted_out = merged(
        template("out", &json!({})),
        &json!({"metadata": {"labels": {"podgraft.dev/inject": "false"}}}),
    );
    ns.apply(&[web, workload("Deployment", "out", &json!({"template": opted_out}))]);
    assert_has(&ns.podgraft("explain web").ok(), "none, since no injector concerns this pod");

    let cases = [
        (
            "one-label",
            json!({"selector": {"matchLabels": {"app": "web", "tier": "back"}}}),
            "not selected: selector needs tier=back, and it is \"front\"",
        ),
        (
            "annotation",
            json!({"annotationSelector": {"matchLabels": {"trace": "on"}}}),
            "not selected: annotationSelector needs trace=on, and it is not set",
        ),
        (
            "image",
            json!({"containers": {"images": ["shop/*"]}}),
            "not selected: containers chooses none",
        ),
        ("skipped", json!({}), "not selected: the pod's annotation podgraft.dev/skip names it"),
        ("off", json!({"enabled": false}), "not selected: it has enabled: false"),
        (
            "typo",
            json!({"podLabels": {"a": "b c"}}),
            "not in force\n    Its latest spec is not accepted: spec.podLabels.a",
        ),
        ("later", json!({}), "InjectionPending: Injector later calls for this pod"),
    ];
    ns.apply(
        &cases.iter().map(|(name, spec, _)| env_injector(name, "1", spec)).collect::<Vec<_>>(),
    );
    for (name, _, expected) in &cases {
        eventually(name, || {
            when(ns.podgraft("explain pod/web").ok(), |text| {
                text.contains(&format!("AgentInjector/{name}: {expected}"))
            })
        });
    }
    assert_has(
        &ns.podgraft("explain deploy/out").ok(),
        "AgentInjector/later: not selected: the pod has the label podgraft.dev/inject=false",
    );
    assert_eq!(ns.podgraft("explain absent").run().code, Some(2));
}

#[test]
fn rollout_does_once_what_automatic_would_and_clears_deleted_injectors() {
    let (_turn, ns) = (shared(), Namespace::new("command"));
    ns.apply(&[deployment("one"), deployment("two")]);
    settled(&ns, &["one", "two"]);
    ns.inject(&[env_injector("a", "v1", &json!({}))]);
    let status = ns.podgraft("status -o json").json();
    assert_eq!(
        (names(&status["workloads"]), &status["workloads"][0]["reason"]),
        (vec!["one", "two"], &json!("InjectionPending"))
    );
    let all_restarts = || ["one", "two"].map(|app| restarts(&ns, &format!("deployments/{app}")));
    let lines = |form: &str| {
        ["one", "two"]
            .map(|app| form.replace("{}", &format!("Deployment/{app} in {}", ns.name)))
            .concat()
    };

    assert_eq!(ns.podgraft("rollout a --dry-run").ok(), lines("would restart {} for injector a\n"));
    assert_eq!(all_restarts(), [0, 0]);
    assert_eq!(ns.podgraft("rollout a --max-concurrent 1").ok(), lines("restarted {}\n"));
    assert_eq!((ns.podgraft("rollout a").ok(), all_restarts()), (String::new(), [1, 1]));

    ns.apply(&[pod("bare", &json!({}))]);
    ns.kubectl("delete agentinjector a").ok();
    ns.wait_reason("pods/bare", CONVERGED, "RemovalPending");
    assert_eq!(all_restarts(), [1, 1]);
    let cleared = ns.podgraft("rollout --all").run();
    assert_has(
        &cleared.out,
        &format!("{}left Pod/bare in {}: RemovalPending", lines("restarted {}\n"), ns.name),
    );
    assert_eq!(
        (cleared.code, grafts(&ns.ready_pods("one", 1)[0]), all_restarts()),
        (Some(1), "", [2, 2])
    );
}
