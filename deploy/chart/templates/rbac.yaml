apiVersion: v1
kind: ServiceAccount
{{ include "kubecred.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kubecred.metadata" . }}
rules:
  {{- .Files.Get "files/rules.yaml" | fromYamlArray | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "kubecred.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "kubecred.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kubecred.name" . }}
    namespace: {{ .Release.Namespace | quote }}
