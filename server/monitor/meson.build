server_sources += files(
  'info.c',
  'memory.c',
  'process.c',
)
