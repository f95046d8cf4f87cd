apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podgraft
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podgraft.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "podgraft.selector" . | nindent 6 }}
