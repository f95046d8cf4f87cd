//! The fixes for the clouds, which the lab cannot be, pinned as users see them.

use serde_json::{Value, json};

use super::*;
use crate::cluster::probe::Outcome;
use crate::diagnose::checks::judge;
use crate::diagnose::facts::Reach;
use crate::diagnose::fixtures::{healthy, object};

fn written(facts: &Facts) -> String {
    let entry = &facts.entries[0];
    fix(facts, Some(entry), &judge(facts, entry), &Access::default()).unwrap()
}

fn dropped_on(labels: &Value, provider_id: &str) -> Facts {
    let mut facts = healthy().dialled(Reach::Silent, Reach::Refused);
    let node = json!({"metadata": {"name": "node1", "labels": labels}, "spec": {"providerID": provider_id}});
    facts.backend().nodes = vec![object(node)];
    facts
}

#[test]
fn eks() {
    let labels =
        json!({"eks.amazonaws.com/nodegroup": "a", "topology.kubernetes.io/region": "eu-west-1"});
    insta::assert_snapshot!(written(&dropped_on(&labels, "aws:///eu-west-1a/i-0123456789abcdef0")));
}

#[test]
fn gke() {
    let labels = json!({"cloud.google.com/gke-nodepool": "a"});
    insta::assert_snapshot!(written(&dropped_on(
        &labels,
        "gce://shop-prod/europe-west1-b/gke-a-1"
    )));
}

#[test]
fn aks() {
    insta::assert_snapshot!(written(&dropped_on(
        &json!({"kubernetes.azure.com/cluster": "a"}),
        "azure:///a"
    )));
}

#[test]
fn a_clouds_machines_alone_are_not_its_managed_service() {
    let facts = dropped_on(&json!({}), "aws:///eu-west-1a/i-0123456789abcdef0");
    insta::assert_snapshot!(written(&facts.probed(Outcome::Passed)));
}

#[test]
fn behind_a_tunnel_the_network_policy_comes_first() {
    let facts = dropped_on(&json!({"cloud.google.com/gke-nodepool": "a"}), "gce://p/z/i");
    let fix = written(&Facts { tunnel: true, ..facts });
    assert!(fix.find("kind: NetworkPolicy").unwrap() < fix.find("gcloud").unwrap(), "{fix}");
}

#[test]
fn text_from_the_cluster_stays_one_word() {
    let fix =
        written(&dropped_on(&json!({"eks.amazonaws.com/nodegroup": "a"}), "aws:///z/$(two words)"));
    assert!(fix.contains("--instance-ids '$(two words)' "), "{fix}");
    let fix = written(&healthy().without_port_forward());
    assert!(
        fix.contains("--resource pods/portforward") && fix.ends_with("--user 'a user'"),
        "{fix}"
    );
}

#[test]
fn host_network_leaves_the_kubelets_port() {
    let unrouted = || {
        healthy().dialled(Reach::NoRoute, Reach::NoRoute).each_replica(|r| r.endpoint.port = 10250)
    };
    assert!(written(&unrouted()).starts_with("First move the webhook to port 10270"));
    let ours = written(&unrouted().probed(Outcome::Passed));
    assert!(ours.contains("--set hostNetwork=true --set webhook.port=10270"), "{ours}");
}
