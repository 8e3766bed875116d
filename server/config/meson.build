server_sources += files(
  'foreign.c',
  'load.c',
  'print.c',
  'registry.c',
  'runtime.c',
  'suggestion.c',
  'value.c',
)
