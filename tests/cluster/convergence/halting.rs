//! A bad agent is stopped after the first workload, and each way back heals that workload.

use super::*;

/// Applies the bad version. Checks that the first of the two workloads took it and kept its old pod, and
/// that the other can scale up without it.
fn halts(ns: &Namespace, bad: &Value, cause: &str) {
    settled(ns, &["one", "two"]);
    let before = ["one", "two"].map(|app| {
        (restarts(ns, &format!("deployments/{app}")), name(&ns.ready_pods(app, 1)[0]).to_owned())
    });
    ns.apply(std::slice::from_ref(bad));
    assert_has(&ns.wait_reason("agentinjectors/a", "Ready", "Halted"), cause);
    assert_eq!(
        ["one", "two"].map(|app| restarts(ns, &format!("deployments/{app}"))),
        [before[0].0 + 1, before[1].0]
    );
    assert!(is_ready(&ns.get(&format!("pods/{}", before[0].1))));

    eventually("every replica to know", || {
        when(
            (0..10).map(|_| ns.dry_run(&pod("x", &json!({})))).collect::<Result<Vec<_>, _>>()?,
            |pods| pods.iter().all(|pod| grafts(pod).is_empty()),
        )
    });
    ns.kubectl("scale deployment/two --replicas=2").ok();
    let new = ns.ready_pods("two", 2).into_iter().find(|pod| name(pod) != before[1].1).unwrap();
    assert_eq!(grafts(&new), "");
    assert_has(
        &ns.wait_reason(&format!("pods/{}", name(&new)), CONVERGED, "InjectionBlocked"),
        "is halted",
    );
    ns.kubectl("scale deployment/two --replicas=1").ok();
    ns.ready_pods("two", 1);
}

fn healed(ns: &Namespace, good: &Value) {
    ns.apply(std::slice::from_ref(good));
    wait_converged(ns, "a");
    ns.ready_pods("one", 1);
}

#[test]
fn an_image_that_cannot_be_pulled_halts_and_correcting_or_going_back_heals() {
    let (_turn, ns) = (shared(), Namespace::new("halt-pull"));
    ns.apply(&[deployment("one"), deployment("two")]);
    // The registry is the node's own loopback, where nothing listens.
    let version =
        |image: &str| injector("a", &json!({"rollout": "Automatic", "agent": {"image": image}}));
    for bad in ["127.0.0.1:1/agent:1", "127.0.0.1:1/agent:2"] {
        halts(&ns, &version(bad), &format!("the image {bad} cannot be pulled"));
        healed(&ns, &version(BUSYBOX));
    }
}

#[test]
fn an_agent_that_crashes_the_jvm_halts_and_switching_it_off_heals() {
    let (_turn, ns) = (shared(), Namespace::new("halt-crash"));
    let server = json!({"image": "lab.local/java:1", "command": null, "args": ["-m", "jdk.httpserver", "-b", "0.0.0.0", "-d", "/etc"],
        "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1}});
    ns.apply(
        &["one", "two"]
            .map(|app| workload("Deployment", app, &json!({"template": template(app, &server)}))),
    );
    // busybox is no jar.
    let bad = injector("a", &json!({"rollout": "Automatic"}));
    halts(&ns, &bad, "container app keeps crashing");

    ns.kubectl("annotate agentinjector a podgraft.dev/retry=1").ok();
    eventually("a second try", || {
        when(restarts(&ns, "deployments/one") + restarts(&ns, "deployments/two"), |&total| {
            total == 2
        })
    });
    ns.wait_reason("agentinjectors/a", "Ready", "Halted");
    healed(&ns, &merged(bad, &json!({"spec": {"enabled": false}})));
}

#[test]
fn a_stuck_stateful_set_is_named_with_the_command_that_frees_it() {
    let (_turn, ns) = (shared(), Namespace::new("halt-stuck"));
    ns.apply(&[workload("StatefulSet", "db", &json!({"replicas": 2}))]);
    ns.ready_pods("db", 2);
    let bad = injector("a", &json!({"rollout": "Automatic", "agent": {"path": "/absent.jar"}}));
    ns.apply(std::slice::from_ref(&bad));
    ns.wait_reason("agentinjectors/a", "Ready", "Halted");
    ns.apply(&[merged(bad, &json!({"spec": {"enabled": false}}))]);
    let command = format!("delete pod db-1 -n {}", ns.name);
    wait_listed(&ns, "a", "db", &format!("run: kubectl {command}"));
    kubectl(&command).ok();
    wait_converged(&ns, "a");
    ns.ready_pods("db", 2);
}
