{{/* The configuration that is the same in every pod. The start scripts add names, roles and the password. */}}

{{/* It takes a list of the chart's context and a port. */}}
{{- define "lapse.listen" -}}
{{- $tls := (first .).Values.tls }}
{{- if $tls.secretName -}}
port 0
tls-port {{ last . }}
tls-replication yes
tls-cert-file /run/lapse/tls/tls.crt
tls-key-file /run/lapse/tls/tls.key
tls-ca-cert-file /run/lapse/tls/ca.crt
tls-auth-clients {{ $tls.requireClientCertificates | ternary "yes" "no" }}
{{- else if $tls.requireClientCertificates }}
{{- fail "tls.requireClientCertificates needs tls.secretName" }}
{{- else -}}
port {{ last . }}
{{- end }}
{{- end }}

{{/* The directives that nodes.config must not have, by the reason. */}}
{{- define "lapse.reservedDirectives" -}}
"the password comes from passwordSecret, and a ConfigMap is no place for one":
  [requirepass, masterauth, primaryauth, sentinel-password, tls-key-file-pass, tls-client-key-file-pass, user]
"set nodes.maxmemoryPercent": [maxmemory]
"set tls.secretName": [tls-port, tls-replication, tls-cert-file, tls-key-file, tls-ca-cert-file, tls-auth-clients]
"the chart sets it":
  [port, bind, http-port, http-bind, dir, daemonize, replicaof, slaveof, replica-announce-ip, slave-announce-ip,
   replica-announce-port, slave-announce-port, sentinel-addresses, sentinel-user, masteruser, primaryuser,
   handover-timeout-ms, replica-may-chain, write-acks]
{{- end }}

{{- define "lapse.nodeConfig" -}}
{{ include "lapse.listen" (list . 6379) }}
http-port 9480
http-bind * -::*
maxmemory {{ .Values.nodes.maxmemoryPercent }}%
replica-writes forward
replica-reads fresh
replica-may-chain no
handover-timeout-ms 20000
{{- range $directive, $value := .Values.nodes.config }}
{{- range $reason, $reserved := include "lapse.reservedDirectives" $ | fromYaml }}
{{- if has (lower $directive) $reserved }}{{ fail (printf "nodes.config cannot have %s: %s" $directive $reason) }}{{ end }}
{{- end }}
{{- /* YAML reads yes and no as booleans, and Helm would print a large number with an exponent. */}}
{{- if kindIs "bool" $value }}{{ $value = ternary "yes" "no" $value }}{{ end }}
{{- if kindIs "float64" $value }}{{ $value = int64 $value }}{{ end }}
{{- $line := printf "%s %s" $directive (toString $value | default `""`) }}
{{- if or (not (regexMatch "^[-a-zA-Z0-9]+$" $directive)) (regexMatch "[\r\n]" $line) }}
{{- fail (printf "nodes.config: %q must be one directive, with a value of one line" $directive) }}
{{- end }}
{{ $line }}
{{- end }}
{{- $config := .Values.nodes.config }}
{{- if and (hasKey $config "save") (has (toString $config.save) (list "" `""` "''")) (not (has (toString $config.appendonly) (list "yes" "true"))) }}
{{- fail "nodes.config turns save off, so stopping all pods would lose the data: keep a save rule, or set appendonly" }}
{{- end }}
{{- end }}

{{- define "lapse.sentinelConfig" -}}
{{ include "lapse.listen" (list . 26379) }}
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel down-after-milliseconds lapse {{ int64 .Values.sentinels.downAfterMilliseconds }}
sentinel failover-timeout lapse {{ int64 .Values.sentinels.failoverTimeoutMilliseconds }}
# After a switch the replicas resume without a full sync, so all can move at once.
sentinel parallel-syncs lapse 1000
{{- end }}
