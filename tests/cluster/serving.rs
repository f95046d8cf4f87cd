//! A fail-open webhook that is away for a moment lets pods through. Nothing planned may cause that.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::*;

const SECRET: &str = "/api/v1/namespaces/podgraft/secrets/podgraft-ca";

/// Waits for a CA other than `old` to be the only one in the Secret and in every entry, and returns it.
fn sole_new_ca(old: &Value) -> Value {
    eventually("the rotation to end", || {
        let ca = find(SECRET)?["data"]["ca.crt"].take();
        let main =
            get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/podgraft");
        when(ca, |ca| {
            ca != old
                && items(&main["webhooks"])
                    .iter()
                    .all(|entry| entry["clientConfig"]["caBundle"] == *ca)
        })
    })
}

#[test]
fn no_pod_slips_through_a_new_ca_or_a_rolling_restart_and_a_wrong_bundle_is_repaired() {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (_turn, ns, stopped) = (exclusive(), Namespace::new("serving"), AtomicBool::new(false));
    ns.inject(&[injector("a", &json!({}))]);
    let is_injected = || !grafts(&ns.dry_run(&pod("web", &json!({}))).unwrap()).is_empty();
    let results: Vec<bool> = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let paced =
                std::iter::repeat_with(|| std::thread::sleep(std::time::Duration::from_millis(20)));
            paced
                .take(20_000)
                .take_while(|()| !stopped.load(Ordering::Relaxed))
                .map(|()| is_injected())
                .collect()
        });
        let stop = Stop(&stopped);
        let first = sole_new_ca(&Value::Null);
        kubectl("delete secret -n podgraft podgraft-ca").ok();
        sole_new_ca(&first);
        kubectl("rollout restart -n podgraft deployment/podgraft").ok();
        kubectl("rollout status -n podgraft deployment/podgraft --timeout=3m").ok();
        Exclusive::settled_replicas(2);
        drop(stop);
        load.join().unwrap()
    });
    let missed = results.iter().filter(|injected| !**injected).count();
    assert!(missed == 0 && results.len() > 100, "{missed} of {} were missed", results.len());

    let emptied = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    kubectl("patch mutatingwebhookconfiguration podgraft --type=json -p").arg(emptied).ok();
    sole_new_ca(&Value::Null);
    eventually("injection to be back", || when(is_injected(), |injected| *injected));
}
