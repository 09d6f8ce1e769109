{{- $part := list . "gateway" }}
{{- $gateway := .Values.gateway }}
{{- $tenantd := .Values.tenantd }}
{{- $share := $gateway.shareMachines }}

{{- if not (or $tenantd.enabled $gateway.tenantdURLs) }}
  {{- fail "without tenantd.enabled, set gateway.tenantdURLs" }}
{{- end }}
{{- $settings := dict "files" (dict) "env" (dict
  "LEASEHOLD_LISTEN" ":6380"
  "LEASEHOLD_HTTP_LISTEN" ":9380"
  "LEASEHOLD_TENANTD" (join "," $gateway.tenantdURLs | default (include "leasehold.tenantdURL" .))
  "LEASEHOLD_PLAIN_TENANTD" $tenantd.plainHTTP
  "LEASEHOLD_POOL" $gateway.pool
  "LEASEHOLD_STATE_DIR" "/var/lib/leasehold"
  "LEASEHOLD_GRACE" (printf "%ds" (int $gateway.graceSeconds))
  "LEASEHOLD_MAX_HELD_BYTES" $gateway.maxHeldBytes
  "LEASEHOLD_MAX_TOTAL_HELD_BYTES" $gateway.maxTotalHeldBytes
) }}
{{- if and $tenantd.tls.secretName $tenantd.tls.caKey }}
  {{- $_ := set $settings.files "LEASEHOLD_TENANTD_CA" (list $tenantd.tls.secretName $tenantd.tls.caKey) }}
{{- end }}
{{- include "leasehold.addCommonSettings" (append $part $settings) }}

{{- $resources := deepCopy $gateway.resources }}
{{- if $share.enabled }}
  {{- $requests := $resources.requests | default dict }}
  {{- if not (and $share.valkeyLabels $requests.cpu $requests.memory) }}
    {{- fail "gateway.shareMachines needs valkeyLabels, and requests for cpu and memory in gateway.resources" }}
  {{- end }}
  {{- $_ := set $resources "limits" $requests }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "leasehold.metadata" $part | nindent 2 }}
spec:
  {{- if not $gateway.autoscaling.enabled }}
  replicas: {{ $gateway.replicas }}
  {{- end }}
  {{- include "leasehold.rollout" $part | nindent 2 }}
  template:
    metadata:
      {{- include "leasehold.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "leasehold.pod" $part | nindent 6 }}
      terminationGracePeriodSeconds: {{ add (include "leasehold.lingerSeconds" .) $gateway.graceSeconds 5 }}
      {{- if $share.enabled }}
      {{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $share.valkeyLabels) "namespaces" $share.valkeyNamespaces }}
      affinity:
        podAffinity:
          {{- if $share.required }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - {{ toJson $term }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {{ toJson $term }}
          {{- end }}
      {{- end }}
      containers:
        - {{ include "leasehold.container" $part | indent 10 | trim }}
          env:
            {{- include "leasehold.env" $settings | trim | nindent 12 }}
            {{- if not (hasKey $gateway.env "LEASEHOLD_ZONE") }}
            - name: LEASEHOLD_ZONE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['topology.kubernetes.io/zone']
            {{- end }}
          ports:
            - {name: resp, containerPort: 6380}
            - {name: http, containerPort: 9380}
          {{- include "leasehold.probes" (list "HTTP" 60) | nindent 10 }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            - {name: secrets, mountPath: /etc/leasehold, readOnly: true}
            - {name: state, mountPath: /var/lib/leasehold}
      volumes:
        {{- include "leasehold.secretsVolume" $settings | nindent 8 }}
        # The saved snapshot holds passwords, so it stays off the machine's disk.
        - name: state
          emptyDir: {medium: Memory}
