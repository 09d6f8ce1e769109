{{/* Most helpers take a part: (list $ "gateway") or (list $ "tenantd"). */}}

{{- define "leasehold.name" -}}
{{- $release := (first .).Release.Name -}}
{{- $prefix := contains "leasehold" $release | ternary $release (print $release "-leasehold") -}}
{{ $prefix | trunc 55 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "leasehold.host" -}}
{{ include "leasehold.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "leasehold.selector" -}}
app.kubernetes.io/name: leasehold
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "leasehold.metadata" -}}
name: {{ include "leasehold.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "leasehold.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The parts that this release runs, as words. It takes $. */}}
{{- define "leasehold.parts" -}}
gateway{{ if .Values.tenantd.enabled }} tenantd{{ end }}
{{- end }}

{{/* It takes $. */}}
{{- define "leasehold.tenantdURL" -}}
{{- $tenantd := .Values.tenantd -}}
http{{ if $tenantd.tls.secretName }}s{{ end }}://{{ include "leasehold.host" (list . "tenantd") }}:{{ $tenantd.service.port }}
{{- end }}
