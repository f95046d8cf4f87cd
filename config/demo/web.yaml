# The demo's application: the JDK's own file server.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, runtime: java}
    spec:
      containers:
        - name: app
          image: docker.io/library/eclipse-temurin:21-jdk
          command: [java, -m, jdk.httpserver, -b, 0.0.0.0, -d, /tmp]
          env:
            - {name: JAVA_TOOL_OPTIONS, value: -Dfoo=bar}
            # Without this the agent skips the JDK's own tools.
            - {name: OTEL_JAVAAGENT_ENABLED, value: "true"}
            # The demo has no collector, so spans go to the log.
            - {name: OTEL_TRACES_EXPORTER, value: console}
            - {name: OTEL_METRICS_EXPORTER, value: none}
            - {name: OTEL_LOGS_EXPORTER, value: none}
          readinessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 2
