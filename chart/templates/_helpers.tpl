{{/* Every name is fixed, whatever the release's: so Helm refuses a second install in one cluster. */}}

{{- define "podgraft.labels" -}}
{{- $own := dict "app.kubernetes.io/name" "podgraft" "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service -}}
{{ toYaml (merge $own .Values.commonLabels) }}
{{- end }}

{{/* The pods that serve. The leader finds its peers by these labels. */}}
{{- define "podgraft.selector" -}}
app.kubernetes.io/name: podgraft
app.kubernetes.io/component: operator
{{- end }}

{{- define "podgraft.image" -}}
{{- $tag := .Values.image.tag -}}
{{- /* A tag of digits in a values file is read as a float. */ -}}
{{ .Values.image.repository }}:{{ kindIs "float64" $tag | ternary (int64 $tag) $tag }}
{{- end }}

{{- define "podgraft.port" -}}
{{ .Values.webhook.port | default (ternary 10270 10250 .Values.hostNetwork) }}
{{- end }}

{{/* Takes the context and the pod's component. A mesh's proxy would answer in the webhook's place, or keep a Job from ending. */}}
{{- define "podgraft.podMetadata" -}}
{{- $root := index . 0 -}}
{{- $labels := dict "app.kubernetes.io/component" (index . 1) "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled" -}}
labels:
  {{- toYaml (merge $labels (include "podgraft.labels" $root | fromYaml) $root.Values.podLabels) | nindent 2 }}
annotations:
  {{- toYaml (merge (dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false") $root.Values.podAnnotations) | nindent 2 }}
{{- end }}

{{/* Where and as whom each of the chart's pods runs. The UID is the image's, or OpenShift's. */}}
{{- define "podgraft.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
nodeSelector:
  {{- toYaml (merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux")) | nindent 2 }}
{{- range $field := list "imagePullSecrets" "tolerations" "affinity" "priorityClassName" }}
{{- with index $.Values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "podgraft.container" -}}
image: {{ include "podgraft.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
