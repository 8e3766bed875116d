server_sources += files(
  'notifications.c',
  'prefix_index.c',
  'pubsub.c',
  'sentinel_hello.c',
  'tracking.c',
  'tracking_commands.c',
)
