{{- $name := include "lapse.name" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "lapse.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "lapse.selector" (list . "node") | nindent 4 }}
  ports:
    - {name: redis, port: {{ .Values.service.port }}, targetPort: redis}
{{- range $component, $port := dict "node" 6379 "sentinel" 26379 }}
---
# It gives each pod its name. A pod becomes ready only after the others have reached it by that.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $component }}s
  labels: {{- include "lapse.labels" $ | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "lapse.selector" (list $ $component) | nindent 4 }}
  ports:
    - {name: {{ $component }}, port: {{ $port }}}
{{- end }}
