{{- range $name := include "leasehold.parts" . | splitList " " }}
{{- $part := list $ $name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "leasehold.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: {{ (get $.Values $name).maxUnavailable }}
  # No tenantd is ready while Postgres is down, and that must not stop machines from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "leasehold.selector" $part | nindent 6 }}
{{- end }}
