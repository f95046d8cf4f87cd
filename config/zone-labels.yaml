# Gives every pod its node's zone, as a label and as an annotation that the downward API can read.
apiVersion: podgraft.dev/v1alpha1
kind: ClusterAgentInjector
metadata:
  name: zone
spec:
  selector: {}
  nodeLabels: [topology.kubernetes.io/zone]
