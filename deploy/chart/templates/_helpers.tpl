{{/* The name is fixed, because `kubecred link apply` grants each consumer's Secret to this service account. */}}
{{- define "kubecred.name" -}}
kubecred-controller
{{- end }}

{{- define "kubecred.selector" -}}
app.kubernetes.io/name: {{ include "kubecred.name" . }}
{{- end }}

{{/* It ends with the labels, so that a template can add more. */}}
{{- define "kubecred.metadata" -}}
metadata:
  name: {{ include "kubecred.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kubecred.selector" . | nindent 4 }}
{{- end }}

{{- define "kubecred.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}
