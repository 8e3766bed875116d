{{- if lt (int .Values.nodes.terminationGracePeriodSeconds) (add .Values.nodes.drainSeconds 30) }}
{{- fail "nodes.terminationGracePeriodSeconds must be at least 30 more than nodes.drainSeconds, for the handover and the last snapshot" }}
{{- end }}
{{- include "lapse.statefulSet" (list . "node") }}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: http, containerPort: 9480}
          startupProbe:
            exec: {command: [bash, /etc/lapse/check.sh, node-has-voters]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 1800
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 6 # HTTP waits for a script for up to 5 s
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote .Values.nodes.drainSeconds }}]}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nodes.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.nodes.storage.size }}}
