//! `enforcement: Required`.

use super::*;

#[test]
fn required_refuses_exactly_its_own_pods_while_podgraft_is_up_blocked_or_down() {
    let (turn, fleet) = (exclusive(), Fleet("guard"));
    turn.upgrade(&json!({"webhook": {"port": 9443, "timeoutSeconds": 1}}));
    let (ns, outside) = (fleet.namespace("in"), Namespace::new("guard-outside"));
    let required = |spec: Value| {
        fleet.injector(&merged(
            json!({"enforcement": "Required", "selector": {"matchLabels": {"app": "web"}}}),
            &spec,
        ))
    };
    assert_has(
        &kubectl("apply -f -").input(required(json!({"containers": {"names": ["a"]}}))).fails(),
        "selects by labels alone",
    );
    // Every namespace but one is selected, podgraft's own too, and so is every pod of podgraft's.
    let broad = json!({"namespaceSelector": {"matchLabels": null, "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [outside.name]}]},
        "selector": {"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["free"]}]}});
    // A restart would leave this one with pods that are refused.
    let stranded = workload(
        "DaemonSet",
        "stranded",
        &json!({"template": template("stranded", &json!({"args": ["-javaagent:/busybox"]}))}),
    );
    ns.apply(&[stranded]);
    ns.ready_pods("stranded", 2);
    ns.inject(&[merged(
        required(broad),
        &json!({"spec": {"rollout": "Automatic", "containers": {"exclude": ["log-*", "it's"]}}}),
    )]);
    let held = eventually("the warning", || {
        when(list(&ns.path("events?fieldSelector=reason=NotRestarted")), |events| events.len() == 1)
    });
    assert_has(text(&held[0]["message"]), "already has a -javaagent");
    assert_eq!(restarts(&ns, "daemonsets/stranded"), 0);

    let (web, clashing) =
        (pod("web", &json!({})), pod("web", &json!({"args": ["-javaagent:/busybox"]})));
    let others_pass = || {
        for unchosen in ["istio-proxy", "log-shipper"] {
            assert_eq!(
                grafts(&ns.dry_run(&pod("gateway", &json!({"name": unchosen}))).unwrap()),
                ""
            );
        }
        assert_eq!(grafts(&ns.dry_run(&pod("free", &json!({}))).unwrap()), "");
        assert_eq!(grafts(&outside.dry_run(&clashing).unwrap()), "");
    };
    let opted_out =
        merged(web.clone(), &json!({"metadata": {"labels": {"podgraft.dev/inject": "false"}}}));
    assert_has(grafts(&ns.dry_run(&opted_out).unwrap()), "guard=v1:");
    assert_has(
        &ns.dry_run(&clashing).unwrap_err(),
        "injector guard is Required, and was left out: container \"app\" already has a -javaagent",
    );
    others_pass();

    lab("block 9443 drop").ok();
    assert_has(&ns.dry_run(&web).unwrap_err(), "guard.required.podgraft.dev");
    others_pass();
    lab("unblock").ok();

    scale_podgraft(&turn, 0);
    assert_has(&ns.dry_run(&web).unwrap_err(), "guard.required.podgraft.dev");
    others_pass();
    scale_podgraft(&turn, 2);
    eventually("injection to be back", || ns.dry_run(&web));

    kubectl("delete").arg(fleet.resource()).ok();
    let configuration =
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/podgraft-required";
    eventually("the entry to go", || when(get(configuration)["webhooks"].take(), Value::is_null));
}
