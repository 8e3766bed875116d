server_sources += files(
  'batching.c',
  'blocking.c',
  'client.c',
  'client_commands.c',
  'clients.c',
  'connection_commands.c',
  'key_waits.c',
  'notifications.c',
  'pubsub.c',
  'settings.c',
)
