# Alerts for the targets of the job `lapse`. The label `group` tells one primary and its replicas from another's.
# docs/monitoring.md lists them.
#
# A replica that has replicas lists them too, so the rules on lapse_replica_* keep to the primary's series.

groups:
  - name: lapse
    rules:
      - alert: LapseNoPrimary
        expr: count by (job, group) (up{job="lapse"}) unless on (job, group) lapse_is_primary == 1
        for: 30s # a failover takes less
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.group }} answers as a primary."

      - alert: LapseTwoPrimaries
        expr: sum by (job, group) (lapse_is_primary) > 1
        for: 30s # Sentinel takes some seconds to demote an old primary
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes of {{ $labels.group }} say that they are the primary."

      - alert: LapseNoQuorum
        expr: lapse_lacks_quorum == 1
        for: 30s # an old primary has none until Sentinel demotes it
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} refuses commands for want of voters. Missing:
            {{- range printf "lapse_missing_voter{job=%q,instance=%q}" $labels.job $labels.instance | query | sortByLabel "address" }}
            {{ .Labels.address }}{{ end }}.
            Bring them back or, if no other node leads, go on without them: CONFIG SET write-acks off

      - alert: LapseStateFileFailing
        expr: lapse_state_file_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its state file, and so cannot be a voter. Its log has the cause."

      - alert: LapseNodeDown
        expr: up{job="lapse"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: LapseReplicaDown
        expr: lapse_replica_connected == 0 and on (job, instance) lapse_is_primary == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.replica }} has left its primary."

      - alert: LapseReplicaLagging
        expr: |
          lapse_replica_lag_seconds > 1
            and lapse_replica_connected == 1
            and lapse_replica_syncing == 0
            and on (job, instance) lapse_is_primary == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.replica }} is {{ $value | humanizeDuration }} behind."

      # The primary forgets a replica five minutes after it left. This lasts for as long as the replica is cut off.
      - alert: LapseReplicaStale
        expr: lapse_staleness_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The data of {{ $labels.instance }} is {{ $value | humanizeDuration }} old."

      # The link that forwards writes can fail, as for want of a right, while replication is sound.
      # A failover raises these counters once, which is over within the `for`.
      - alert: LapseCannotReachPrimary
        expr: increase(lapse_forwarding_refusals_total[1m]) > 0 or increase(lapse_fresh_reads_refused_total[1m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes or fresh reads, because no primary takes or confirms them."

      # Such a node has no staleness.
      - alert: LapseSourceLost
        expr: lapse_staleness_known == 0 and lapse_primary_link_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has its data from a Redis, and is not following now."

      - alert: LapseResyncLoop
        expr: |
          lapse_replica_full_syncs_total - min_over_time(lapse_replica_full_syncs_total[15m]) >= 3
            and on (job, instance) lapse_is_primary == 1
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.replica }} began {{ $value }} full syncs in 15 minutes."

      # A cache that evicts sits at its limit by design. This is for one that is about to refuse writes: it may evict
      # nothing, or only keys with a TTL, of which few are left.
      - alert: LapseNearMemoryLimit
        expr: |
          lapse_data_bytes / (lapse_maxmemory_bytes > 0) > 0.9
            and lapse_is_primary == 1
            unless on (job, instance) lapse_maxmemory_policy{policy=~"allkeys-.*"}
            unless on (job, instance) (
              sum by (job, instance) (lapse_expiring_keys) / sum by (job, instance) (lapse_keys) > 0.1
                and on (job, instance) lapse_maxmemory_policy{policy=~"volatile-.*"}
            )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of maxmemory, with little to evict."

      - alert: LapseSavesFailing
        expr: lapse_last_save_ok == 0 or lapse_last_log_rewrite_ok == 0 or lapse_last_log_write_ok == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its files. See disk_last_error in its INFO."
