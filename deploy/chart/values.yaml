# Links are kept in the namespace of the release. `kubecred link` looks in kubecred-system by default.

image:
  # Where you have pushed kubecred-image.tar.
  repository: kubecred
  # The chart's appVersion by default.
  tag: ""
  # Such as sha256:... It is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{ name: registry-login }]
imagePullSecrets: []

# One leads, and the others wait to take over.
replicas: 2
# The only hosts, domains or address ranges that links can name, such as ["*.clusters.example.com"]. Empty allows any.
allowedHosts: []
# How often each remote is asked about its tokens, such as 1m. The controller's default is 5m.
checkInterval: ""
# Serves /healthz, /readyz and /metrics.
port: 8080

# At most one replica is evicted at a time.
podDisruptionBudget:
  enabled: true

# These two need the Prometheus operator. `labels` are for its selectors.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

resources:
  requests: { cpu: 20m, memory: 128Mi }
  limits: { memory: 384Mi }
# The pod's user and group. Set it to null on OpenShift, which assigns them.
runAsUser: 1000
env: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
