apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lapse.name" . }}-config
  labels: {{- include "lapse.labels" . | nindent 4 }}
data:
  lapse.conf: | {{- include "lapse.nodeConfig" . | nindent 4 }}
  sentinel.conf: | {{- include "lapse.sentinelConfig" . | nindent 4 }}
  {{- (.Files.Glob "files/*.sh").AsConfig | nindent 2 }}
