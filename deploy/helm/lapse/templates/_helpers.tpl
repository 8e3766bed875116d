{{/* A StatefulSet's name may have 52 characters, and "-sentinel" takes nine. */}}
{{- define "lapse.name" -}}
{{- $name := .Values.fullnameOverride | default (contains "lapse" .Release.Name | ternary .Release.Name (print .Release.Name "-lapse")) -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,41}[a-z0-9])?$" $name) -}}
{{- fail (printf "the name %q must begin with a letter, and have at most 43 lower-case letters, digits and dashes: set fullnameOverride" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "lapse.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "lapse.passwordSecret" -}}
{{ .Values.passwordSecret.name | default (print (include "lapse.name" .) "-password") }}
{{- end }}

{{- define "lapse.labels" -}}
app.kubernetes.io/name: lapse
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The rest take a list of the chart's context and a component: "node" or "sentinel". */}}

{{- define "lapse.selector" -}}
app.kubernetes.io/name: lapse
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/*
What both StatefulSets have, up to the fields of their one container. Nothing in a pod depends on nodes.count, so
scaling restarts none.
*/}}
{{- define "lapse.statefulSet" -}}
{{- $root := first . }}
{{- $component := last . }}
{{- $name := include "lapse.name" $root }}
{{- $values := $root.Values }}
{{- $own := get $values (print $component "s") -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $component }}
  labels: {{- include "lapse.labels" $root | nindent 4 }}
spec:
  replicas: {{ $own.count | default 3 }}
  serviceName: {{ $name }}-{{ $component }}s
  # No pod becomes ready without the others.
  podManagementPolicy: Parallel
  minReadySeconds: {{ $values.minReadySeconds }}
  selector:
    matchLabels: {{- include "lapse.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lapse.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ print (include (print "lapse." $component "Config") $root) ($root.Files.Glob "files/*.sh").AsConfig | sha256sum | quote }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml $values.podSecurityContext | nindent 8 }}
      terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds | default 30 }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $own $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- $peers := dict "matchLabels" (include "lapse.selector" . | fromYaml) }}
      {{- $machine := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $peers }}
      {{- $zone := dict "topologyKey" "topology.kubernetes.io/zone" "labelSelector" $peers }}
      affinity:
        podAntiAffinity:
          {{- if eq $values.spread "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: {{- list $machine | toYaml | nindent 12 }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {{- toYaml $machine | nindent 16 }}
            - weight: 50
              podAffinityTerm: {{- toYaml $zone | nindent 16 }}
      # Every name that the pods look up is a full one. Sentinel stands still while it waits for an answer.
      dnsConfig:
        options:
          - {name: ndots, value: "1"}
          - {name: timeout, value: "1"}
      volumes:
        - name: config
          configMap: {name: {{ $name }}-config}
        - name: password
          secret:
            secretName: {{ include "lapse.passwordSecret" $root | quote }}
            defaultMode: 288 # 0440
            items: [{key: {{ quote $values.passwordSecret.key }}, path: password}]
        {{- with $values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- if eq $component "sentinel" }}
        # Sentinel writes the password into its file.
        - name: data
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        {{- end }}
      containers:
        - name: {{ $component }}
          image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [bash, /etc/lapse/start-{{ $component }}.sh]
          workingDir: /data
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: NAME, value: {{ quote $name }}}
            - {name: DOMAIN, value: {{ include "lapse.domain" $root | quote }}}
            {{- if $values.tls.secretName }}
            - {name: TLS_DIRECTORY, value: /run/lapse/tls}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/lapse, readOnly: true}
            - {name: password, mountPath: /run/lapse/password, readOnly: true}
            {{- if $values.tls.secretName }}
            - {name: tls, mountPath: /run/lapse/tls, readOnly: true}
            {{- end }}
{{- end }}
