{{- $part := list . "gateway" }}
{{- $scaling := .Values.gateway.autoscaling }}
{{- if $scaling.enabled }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
  {{- fail "gateway.autoscaling.minReplicas is above maxReplicas" }}
{{- end }}
{{- $hasTolerance := semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "leasehold.metadata" $part | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "leasehold.name" $part }}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    # The container's, so that an injected sidecar does not count.
    - type: ContainerResource
      containerResource:
        name: cpu
        container: gateway
        target:
          type: Utilization
          averageUtilization: {{ $scaling.targetCPUPercent }}
  behavior:
    scaleUp:
      {{- if $hasTolerance }}
      tolerance: {{ quote $scaling.scaleUpTolerance }}
      {{- end }}
      stabilizationWindowSeconds: 0
    # Slowly, since the clients of each gateway that goes must reconnect.
    scaleDown:
      {{- if $hasTolerance }}
      tolerance: {{ quote $scaling.scaleDownTolerance }}
      {{- end }}
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
{{- end }}
