server_sources += files(
  'follower.c',
  'psync.c',
  'source_replies.c',
  'takeover.c',
)
