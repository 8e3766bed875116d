server_sources += files(
  'info.c',
  'process.c',
)
