{{- $name := include "lapse.name" . }}
{{- $labels := merge (include "lapse.labels" . | fromYaml) .Values.prometheus.labels }}
{{- if .Values.prometheus.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lapse.selector" (list . "node") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.prometheus.interval }}
      # The alerts and the dashboard rely on the first two. The third outlasts the pod's address.
      relabelings:
        - {action: replace, targetLabel: job, replacement: lapse}
        - {action: replace, targetLabel: group, replacement: {{ .Release.Namespace }}/{{ $name }}}
        - {action: replace, targetLabel: instance, sourceLabels: [namespace, pod], separator: /}
{{- end }}
{{- if .Values.prometheus.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
