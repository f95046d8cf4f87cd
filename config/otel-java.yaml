# The OpenTelemetry Java agent, for pods labelled runtime=java.
apiVersion: podgraft.dev/v1alpha1
kind: AgentInjector
metadata:
  name: otel-java
spec:
  selector:
    matchLabels: {runtime: java}
  agent:
    runtime: java
    image: ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-java:2.34.0
    path: /javaagent.jar
    env:
      - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://otel-collector.observability:4318"}
      - {name: OTEL_SERVICE_NAME, value: $(PODGRAFT_WORKLOAD)}
      - name: OTEL_RESOURCE_ATTRIBUTES
        value: k8s.namespace.name=$(PODGRAFT_NAMESPACE),k8s.pod.name=$(PODGRAFT_POD)
        mode: Append
        separator: ","
