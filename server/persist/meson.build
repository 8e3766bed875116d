server_sources += files(
  'files.c',
  'format.c',
)
