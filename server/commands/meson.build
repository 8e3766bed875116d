server_sources += files(
  'call.c',
  'dispatcher.c',
  'registry.c',
  'transaction.c',
)
