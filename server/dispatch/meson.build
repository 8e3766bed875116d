server_sources += files(
  'call.c',
  'categories.c',
  'command_memory.c',
  'command_queue.c',
  'dispatcher.c',
  'key_use.c',
  'registry.c',
  'script_memory.c',
  'transaction.c',
  'transaction_memory.c',
  'ttl_rules.c',
  'unsupported.c',
)
