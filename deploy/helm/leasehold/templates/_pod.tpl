{{/* What the pods of both parts have in common. */}}

{{- define "leasehold.rollout" -}}
selector:
  matchLabels:
    {{- include "leasehold.selector" . | nindent 4 }}
strategy:
  rollingUpdate:
    maxUnavailable: 0
    maxSurge: 25%
minReadySeconds: 5
{{- end }}

{{- define "leasehold.podMetadata" -}}
labels:
  {{- include "leasehold.selector" . | nindent 2 }}
{{- with (get (first .).Values (last .)).podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "leasehold.pod" -}}
{{- $part := . -}}
{{- $values := get (first .).Values (last .) -}}
automountServiceAccountToken: false
{{- /* A Service's variables would start with the same word as the binary's own. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
topologySpreadConstraints:
  {{- range $key, $otherwise := dict "topology.kubernetes.io/zone" $values.zoneSpread "kubernetes.io/hostname" "ScheduleAnyway" }}
  - topologyKey: {{ $key }}
    maxSkew: 1
    whenUnsatisfiable: {{ $otherwise }}
    labelSelector:
      matchLabels:
        {{- include "leasehold.selector" $part | nindent 8 }}
    matchLabelKeys: [pod-template-hash]
  {{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The seconds for which a stopping pod serves on, while Services forget it. */}}
{{- define "leasehold.lingerSeconds" }}5{{ end }}

{{- define "leasehold.container" -}}
{{- $image := (first .).Values.image -}}
name: {{ last . }}
image: "{{ required "set image.repository to where you pushed the image" $image.repository }}:{{ required "set image.tag" $image.tag }}"
imagePullPolicy: {{ $image.pullPolicy }}
args: [{{ last . }}]
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
lifecycle:
  preStop:
    sleep:
      seconds: {{ include "leasehold.lingerSeconds" . }}
{{- end }}

{{/*
It takes a scheme and the seconds that a start may take. Only readiness asks /readyz: a restart
mends neither a Postgres that is down nor a missing snapshot.
*/}}
{{- define "leasehold.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ first . }}}
  periodSeconds: 2
  failureThreshold: {{ div (last .) 2 }}
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ first . }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ first . }}}
  periodSeconds: 5
  timeoutSeconds: 4
  failureThreshold: 3
{{- end }}
