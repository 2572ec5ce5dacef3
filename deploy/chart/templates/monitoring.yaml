apiVersion: v1
kind: Service
{{ include "kubecred.metadata" . }}
spec:
  # Only the leader has the metrics of links, so each replica is scraped by its own address.
  clusterIP: None
  selector:
    {{- include "kubecred.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: {{ int .Values.port }}, targetPort: http }
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "kubecred.metadata" . }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "kubecred.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "kubecred.metadata" . }}
    {{- with .Values.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
