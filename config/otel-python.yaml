# OpenTelemetry for Python on glibc, for pods labelled runtime=python.
apiVersion: podgraft.dev/v1alpha1
kind: AgentInjector
metadata:
  name: otel-python
spec:
  selector:
    matchLabels: {runtime: python}
  agent:
    runtime: python
    image: ghcr.io/open-telemetry/opentelemetry-operator/autoinstrumentation-python:0.66b2
    path: /autoinstrumentation
    entry: opentelemetry/instrumentation/auto_instrumentation/sitecustomize.py
    env:
      - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://otel-collector.observability:4318"}
      - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf}
      - {name: OTEL_SERVICE_NAME, value: $(PODGRAFT_WORKLOAD)}
      - name: OTEL_RESOURCE_ATTRIBUTES
        value: k8s.namespace.name=$(PODGRAFT_NAMESPACE),k8s.pod.name=$(PODGRAFT_POD)
        mode: Append
        separator: ","
