{{ include "lapse.statefulSet" (list . "sentinel") }}
          ports:
            - {name: sentinel, containerPort: 26379}
          startupProbe:
            exec: {command: [bash, /etc/lapse/check.sh, sentinel-answers]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 1800
          readinessProbe:
            exec: {command: [bash, /etc/lapse/check.sh, sentinel-has-quorum]}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [bash, /etc/lapse/check.sh, sentinel-answers]}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec: {command: [bash, /etc/lapse/check.sh, await-end-of-failover]}
