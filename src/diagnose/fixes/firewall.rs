//! How to open a port to the API server, for the provider that the nodes show. Pure.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use super::Case;
use super::script::{Fix, quote};
use crate::diagnose::facts::has_node_address;
use crate::diagnose::finding::{Status, some_of};

#[derive(Debug, PartialEq, Eq)]
enum Provider {
    Eks {
        region: String,
        instance: String,
    },
    /// Its pods are in the cluster's own security group, unless a policy gives them another.
    Fargate,
    Gke {
        project: String,
        zone: String,
        instance: String,
    },
    Aks,
    Unknown,
}

impl Provider {
    /// A cloud's machines alone do not make a managed cluster, so this asks for the service's marks.
    fn of(node: &Node) -> Self {
        let labels = node.labels();
        let labelled = |prefix: &str| labels.keys().any(|key| key.starts_with(prefix));
        let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
        let version = info.map_or("", |info| &info.kubelet_version);
        let id =
            node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).unwrap_or_default();
        let from_end = |n, missing: &str| {
            id.rsplit('/').nth(n).filter(|part| !part.is_empty()).unwrap_or(missing).to_owned()
        };
        if labels.get("eks.amazonaws.com/compute-type").is_some_and(|kind| kind == "fargate") {
            Self::Fargate
        } else if labelled("eks.amazonaws.com/") || version.contains("-eks-") {
            let region =
                labels.get("topology.kubernetes.io/region").map_or("REGION", String::as_str);
            Self::Eks { region: region.to_owned(), instance: from_end(0, "INSTANCE") }
        } else if labelled("cloud.google.com/gke-") {
            Self::Gke {
                project: from_end(2, "PROJECT"),
                zone: from_end(1, "ZONE"),
                instance: from_end(0, "INSTANCE"),
            }
        } else if labelled("kubernetes.azure.com/") {
            Self::Aks
        } else {
            Self::Unknown
        }
    }

    /// By a node that has the fault, since node groups can differ in their rules.
    fn of_case(case: &Case) -> Self {
        let nodes = &case.backend.nodes;
        let failing = nodes.iter().find(|node| case.finding.nodes.contains(&node.name_any()));
        failing.or(nodes.first()).map_or(Self::Unknown, Self::of)
    }
}

/// For a port that is blocked now.
pub fn open(fix: &mut Fix, case: &Case, port: u16) {
    let provider = Provider::of_case(case);
    let tunnel = case.facts.tunnel || provider == Provider::Aks;
    let suspect = case.finding.status("network-policy") == Some(Status::Fail);
    let policies_apply = !case.backend.live_pods().any(has_node_address);
    let lead = if suspect {
        fix.say(&format!("A NetworkPolicy shuts TCP port {port}. Add one that opens it:"));
        network_policy(fix, case, port);
        "If that is not enough, allow"
    } else if tunnel && policies_apply {
        fix.say(&format!(
            "Calls come through a tunnel, from a pod in kube-system, so a network policy is the likely cause. \
             Open TCP port {port}; the pods then accept only what some policy allows:"
        ));
        network_policy(fix, case, port);
        "If that is not enough, allow"
    } else {
        "Allow"
    };
    rule(fix, case, &provider, lead, port);
}

/// For a port that the webhook is about to move to.
pub fn open_on_nodes(fix: &mut Fix, case: &Case, port: u16) {
    rule(fix, case, &Provider::of_case(case), "If the verdict then is PortBlocked, allow", port);
}

fn network_policy(fix: &mut Fix, case: &Case, port: u16) {
    let target = &case.backend.target;
    let name = json!(format!("{}-from-api-server", target.name));
    let (namespace, labels) = (json!(target.namespace), json!(case.backend.selector()));
    let policy = format!(
        "
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{name: {name}, namespace: {namespace}}}
spec:
  podSelector: {{matchLabels: {labels}}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{{protocol: TCP, port: {port}}}]
"
    );
    fix.block(&format!(
        "printf %s {} | {}",
        quote(&policy),
        fix.kubectl_line(&["apply", "-f", "-"])
    ));
}

fn rule(fix: &mut Fix, case: &Case, provider: &Provider, lead: &str, port: u16) {
    let nodes = if case.finding.partial {
        format!("the nodes (it is shut on {})", some_of(&case.finding.nodes))
    } else {
        "the nodes".to_owned()
    };
    let allow = format!("{lead} TCP port {port} from the control plane to {nodes}");
    match provider {
        Provider::Eks { region, instance } => {
            fix.say(&format!("{allow}. On EKS, with the AWS CLI:"));
            eks(fix, &quote(region), &quote(instance), port);
        }
        Provider::Gke { project, zone, instance } => {
            fix.say(&format!("{allow}. On GKE, beside the rule that it made for the control plane:"));
            gke(fix, &quote(project), &quote(zone), &quote(instance), port);
        }
        Provider::Fargate => fix.say(&format!(
            "{lead} TCP port {port} from the cluster's security group, in any group that a \
             SecurityGroupPolicy gives these Fargate pods."
        )),
        Provider::Aks => fix.say(&format!(
            "{lead} TCP port {port} between the nodes and pods, in the network security group of their subnet."
        )),
        Provider::Unknown => fix.say(&format!(
            "{allow}, in each security group or firewall between them. For EKS and GKE, podgraft's \
             checkout has the modules terraform/aws and terraform/gcp: give them ports = [{port}]."
        )),
    }
}

fn eks(fix: &mut Fix, region: &str, instance: &str, port: u16) {
    fix.block(&format!(
        r#"tag=$(aws ec2 describe-tags --region {region} --output text --query 'Tags[0].Key' \
  --filters Name=resource-id,Values={instance} 'Name=key,Values=kubernetes.io/cluster/*')
cluster_group=$(aws eks describe-cluster --region {region} --name "${{tag##*/}}" --output text \
  --query cluster.resourcesVpcConfig.clusterSecurityGroupId)
node_group=$(aws ec2 describe-instances --region {region} --instance-ids {instance} --output text \
  --query 'Reservations[0].Instances[0].SecurityGroups[0].GroupId')
aws ec2 authorize-security-group-ingress --region {region} --group-id "$node_group" \
  --protocol tcp --port {port} --source-group "$cluster_group""#
    ));
    fix.say("Or, if terraform-aws-modules/eks made the cluster, among that module's arguments:");
    fix.block(&format!(
        r#"node_security_group_additional_rules = {{
  webhook_{port} = {{
    description                   = "API server to admission webhook"
    type                          = "ingress"
    protocol                      = "tcp"
    from_port                     = {port}
    to_port                       = {port}
    source_cluster_security_group = true
  }}
}}"#
    ));
    fix.say("Or with the Terraform module in podgraft's checkout, and your resources' names:");
    fix.block(&format!(
        r#"module "webhook_{port}" {{
  source                    = "./podgraft/terraform/aws"
  cluster_security_group_id = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
  node_security_group_id    = aws_security_group.nodes.id
  ports                     = [{port}]
}}"#
    ));
}

fn gke(fix: &mut Fix, project: &str, zone: &str, instance: &str, port: u16) {
    fix.block(&format!(
        r#"tag=$(gcloud compute instances describe {instance} --project {project} --zone {zone} \
  --format 'value(tags.items)' | tr ';' '\n' | grep '^gke-.*-node$')
existing() {{ gcloud compute firewall-rules describe "${{tag%-node}}-master" --project {project} --format "value($1)"; }}
gcloud compute firewall-rules create "${{tag%-node}}-webhook-{port}" --project {project} \
  --network "$(existing network)" --source-ranges "$(existing 'sourceRanges.list()')" \
  --target-tags "$tag" --allow tcp:{port}"#
    ));
    fix.say(
        "In a Shared VPC the rules are in the host project. Or with the Terraform module in \
         podgraft's checkout, and your resources' names:",
    );
    fix.block(&format!(
        r#"module "webhook_{port}" {{
  source             = "./podgraft/terraform/gcp"
  name               = "${{google_container_cluster.this.name}}-webhook-{port}"
  network            = google_container_cluster.this.network
  control_plane_cidr = google_container_cluster.this.private_cluster_config[0].master_ipv4_cidr_block
  node_tags          = google_container_node_pool.this.node_config[0].tags
  ports              = [{port}]
}}"#
    ));
}
