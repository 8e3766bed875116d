{{- range $component := list "node" "sentinel" }}
---
# One at a time however many nodes there are, since any two may be voters.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "lapse.name" $ }}-{{ $component }}
  labels: {{- include "lapse.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "lapse.selector" (list $ $component) | nindent 6 }}
{{- end }}
