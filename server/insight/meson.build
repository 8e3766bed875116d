server_sources += files(
  'base.c',
  'insight.c',
)
