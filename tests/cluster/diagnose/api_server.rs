//! Faults in how the API server itself is set up, for podgraft and for others.

use super::other_webhook::Others;
use super::{diagnose, once};
use crate::harness::*;

/// Puts the API server back as it was.
struct Restarted;

impl Drop for Restarted {
    fn drop(&mut self) {
        lab("restart-apiserver").run();
    }
}

#[test]
fn finds_a_dialled_cluster_ip_and_a_dead_tunnel() {
    let _turn = exclusive();
    let others = Others::new("api-server", &json!({}));
    let closed = others.webhook("closed", 9443);
    let open = others.webhook("open", 9443).with(|w| w.entry()["failurePolicy"] = json!("Ignore"));
    for webhook in [&closed, &open] {
        webhook.install();
        webhook.await_pods();
    }

    let restarted = Restarted;
    lab("restart-apiserver --enable-aggregator-routing=false").ok();
    once("ServiceUnroutable", "").shows("network", "pass", "2 of 2").shows(
        "probe",
        "fail",
        ":443: connect",
    );
    // Others have no probe. The evidence is a controller's failure, or the API server's own count.
    let refused = json!({"template": {"metadata": {"labels": {"webhook": "closed"}}}});
    others.namespace.apply(&[workload("Deployment", "refused", &refused)]);
    once("ServiceUnroutable", "--webhook closed").shows("events", "fail", "10.96.0.");
    assert_eq!(open.call(), Err(String::new()));
    diagnose("--webhook open").shows("ignored-calls", "warn", "1 since");

    let folder = tempfile::tempdir().unwrap();
    let (file, socket) = (folder.path().join("egress.json"), folder.path().join("tunnel"));
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": {
            "proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}},
        }}],
    });
    std::fs::write(&file, egress.to_string()).unwrap();
    lab("restart-apiserver --egress-selector-config-file").arg(file.display()).ok();
    diagnose("").is("TunnelDown").shows("probe", "fail", "dial unix");
    diagnose("--webhook closed").is("TunnelDown");

    drop(restarted);
    diagnose("--wait 3m").is("Reachable");
}
