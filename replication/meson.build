replication_needs = [proto, xxhash]
replication = declare_dependency(
  dependencies: replication_needs,
  link_with: library('replication', dependencies: replication_needs, sources: files(
    'backlog.c',
    'downstream.c',
    'failover/voter_set.c',
    'held_frames.c',
    'history.c',
    'lag/replica_registry.c',
    'lag/stream_age.c',
    'lag/timeline.c',
    'link.c',
    'receiver.c',
    'records_frame.c',
    'reports/expired_reports.c',
    'reports/read_reports.c',
    'sender.c',
    'settings.c',
    'stream.c',
    'upstream.c',
  )),
)
