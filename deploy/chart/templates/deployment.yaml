{{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString (int .Values.port)) -}}
{{- $selector := include "kubecred.selector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
{{ include "kubecred.metadata" . }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector .Values.podLabels | toJson }}
      annotations: {{ merge (dict) .Values.podAnnotations $scrape | toJson }}
    spec:
      serviceAccountName: {{ include "kubecred.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        runAsGroup: {{ int64 . }}
        {{- end }}
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $selector }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "kubecred.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --listen=:{{ int .Values.port }}
            {{- if ne .Release.Namespace "kubecred-system" }}
            - --controller-namespace={{ .Release.Namespace }}
            {{- end }}
            {{- range .Values.allowedHosts }}
            - {{ print "--allow-host=" . | quote }}
            {{- end }}
            {{- with .Values.checkInterval }}
            - --check-interval={{ . }}
            {{- end }}
          env:
            # Node resolves names on this pool, where a few that never answer would hold up the rest.
            - { name: UV_THREADPOOL_SIZE, value: "128" }
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: {{ int .Values.port }} }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "kubecred.metadata" . }}
spec:
  maxUnavailable: 1
  # Otherwise replicas that cannot start would keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
