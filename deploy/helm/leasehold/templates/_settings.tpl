{{/*
A part's settings are a dict of two more:
  env    variables, by name; an empty one is left out
  files  for each variable that names a file, the Secret and the key that it comes from
*/}}

{{/* Adds the settings of both parts. It takes $, the part's name and its settings. */}}
{{- define "leasehold.addCommonSettings" -}}
{{- $values := (first .).Values -}}
{{- $settings := last . -}}
{{- $_ := set $settings.env "LEASEHOLD_LOG_FORMAT" $values.log.format -}}
{{- $_ = set $settings.env "LEASEHOLD_LOG_LEVEL" $values.log.level -}}
{{- $secret := required "set secretName to a Secret with the tokens; the chart makes none" $values.secretName -}}
{{- $_ = set $settings.files "LEASEHOLD_GATEWAY_TOKEN_FILE" (list $secret "gateway-token") -}}
{{- with (get $values (index . 1)).tls.secretName -}}
  {{- $_ = set $settings.files "LEASEHOLD_TLS_CERT" (list . "tls.crt") -}}
  {{- $_ = set $settings.files "LEASEHOLD_TLS_KEY" (list . "tls.key") -}}
{{- end -}}
{{- with $values.clusterTLS.secretName -}}
  {{- $_ = set $settings.files "LEASEHOLD_CLUSTER_TLS_CA" (list . "ca.crt") -}}
{{- end -}}
{{- if $values.clusterTLS.clientCertificate -}}
  {{- $secret = required "clusterTLS.clientCertificate needs clusterTLS.secretName" $values.clusterTLS.secretName -}}
  {{- $_ = set $settings.files "LEASEHOLD_CLUSTER_TLS_CERT" (list $secret "tls.crt") -}}
  {{- $_ = set $settings.files "LEASEHOLD_CLUSTER_TLS_KEY" (list $secret "tls.key") -}}
{{- end -}}
{{- range $name, $value := (get $values (index . 1)).env -}}
  {{- if or (hasKey $settings.files $name) (get $settings.env $name) -}}
    {{- fail (printf "the chart sets %s from its own values; take it out of env" $name) -}}
  {{- end -}}
  {{- /* toString would write a large number with an exponent. */ -}}
  {{- $_ = set $settings.env $name (kindIs "string" $value | ternary $value (toJson $value)) -}}
{{- end -}}
{{- end }}

{{- define "leasehold.fileName" -}}
{{ lower . | trimPrefix "leasehold_" | trimSuffix "_file" | replace "_" "-" }}
{{- end }}

{{- define "leasehold.env" -}}
{{- range $name, $value := .env }}
{{- if $value }}
- name: {{ $name }}
  value: {{ quote $value }}
{{- end }}
{{- end }}
{{- range $name, $_ := .files }}
- name: {{ $name }}
  value: /etc/leasehold/{{ include "leasehold.fileName" $name }}
{{- end }}
{{- end }}

{{/* One volume with no subPath, so that renewed certificates reach a running pod. */}}
{{- define "leasehold.secretsVolume" -}}
- name: secrets
  projected:
    defaultMode: 288 # 0440
    sources:
      {{- range $name, $source := .files }}
      - secret:
          name: {{ first $source | quote }}
          items:
            - {key: {{ last $source | quote }}, path: {{ include "leasehold.fileName" $name }}}
      {{- end }}
{{- end }}
