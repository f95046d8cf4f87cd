{{- range .Values.injectors }}
{{- $defaults := dict "apiVersion" "podgraft.dev/v1alpha1" "metadata" (dict "labels" (include "podgraft.labels" $ | fromYaml)) }}
---
{{ toYaml (merge (deepCopy .) $defaults) }}
{{- end }}
