# OpenTelemetry for Node.js, for pods labelled runtime=nodejs.
apiVersion: podgraft.dev/v1alpha1
kind: AgentInjector
metadata:
  name: otel-nodejs
spec:
  selector:
    matchLabels: {runtime: nodejs}
  agent:
    runtime: nodejs
    image: ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-nodejs:0.82.0
    path: /autoinstrumentation
    entry: autoinstrumentation.js
    env:
      - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://otel-collector.observability:4318"}
      - {name: OTEL_SERVICE_NAME, value: $(PODGRAFT_WORKLOAD)}
      - name: OTEL_RESOURCE_ATTRIBUTES
        value: k8s.namespace.name=$(PODGRAFT_NAMESPACE),k8s.pod.name=$(PODGRAFT_POD)
        mode: Append
        separator: ","
