{{- if .Values.podMonitor.enabled }}
{{- range $name := include "leasehold.parts" . | splitList " " }}
{{- $part := list $ $name }}
{{- $tls := $.Values.tenantd.tls }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "leasehold.metadata" $part | nindent 2 }}
    {{- with $.Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "leasehold.selector" $part | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ $.Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: leasehold-{{ $name }}}
      {{- if and (eq $name "tenantd") $tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ include "leasehold.host" $part }}
        {{- with $tls.caKey }}
        ca:
          secret: {name: {{ quote $tls.secretName }}, key: {{ quote . }}}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
