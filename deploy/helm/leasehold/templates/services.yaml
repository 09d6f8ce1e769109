{{- range $name := include "leasehold.parts" . | splitList " " }}
{{- $part := list $ $name }}
{{- $service := (get $.Values $name).service }}
{{- $port := eq $name "gateway" | ternary "resp" "http" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "leasehold.metadata" $part | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "leasehold.selector" $part | nindent 4 }}
  ports:
    - name: {{ $port }}
      port: {{ $service.port }}
      targetPort: {{ $port }}
      {{- if and (eq $name "tenantd") $.Values.tenantd.tls.secretName }}
      appProtocol: https
      {{- end }}
{{- end }}
