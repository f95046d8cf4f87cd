{{- /* Helm installs crds/ once and never upgrades it. The right to change the CRDs lasts as long as this hook. */}}
{{- define "podgraft.crdHook" -}}
name: podgraft-crds
labels:
  {{- include "podgraft.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-output-log-policy: hook-failed
{{- end }}
{{- if .Release.IsUpgrade }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "podgraft.crdHook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "podgraft.crdHook" . | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [agentinjectors.podgraft.dev, clusteragentinjectors.podgraft.dev]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "podgraft.crdHook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podgraft-crds}
subjects:
  - {kind: ServiceAccount, name: podgraft-crds, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "podgraft.crdHook" . | nindent 2 }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 120
  template:
    metadata:
      {{- include "podgraft.podMetadata" (list . "crds") | nindent 6 }}
    spec:
      serviceAccountName: podgraft-crds
      restartPolicy: Never
      {{- include "podgraft.podSpec" . | nindent 6 }}
      containers:
        - name: crds
          {{- include "podgraft.container" . | nindent 10 }}
          args: [crds, --upgrade]
{{- end }}
