server_sources += files(
  'notifications.c',
  'prefix_index.c',
  'pubsub.c',
  'tracking.c',
  'tracking_commands.c',
)
