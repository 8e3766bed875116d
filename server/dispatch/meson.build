server_sources += files(
  'call.c',
  'command_queue.c',
  'dispatcher.c',
  'key_use.c',
  'registry.c',
  'room.c',
  'script_room.c',
  'traits.c',
  'transaction.c',
  'transaction_memory.c',
  'unsupported.c',
)
