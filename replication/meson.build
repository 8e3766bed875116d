replication_needs = [proto, xxhash]
replication = declare_dependency(
  dependencies: replication_needs,
  link_with: library('replication', dependencies: replication_needs, sources: files(
    'backlog.c',
    'council.c',
    'feed.c',
    'feed_age.c',
    'held_frames.c',
    'history.c',
    'intake.c',
    'link.c',
    'reads.c',
    'receiver.c',
    'records_frame.c',
    'reports.c',
    'roll.c',
    'sender.c',
    'settings.c',
    'timeline.c',
    'uptake.c',
  )),
)
