server_sources += files(
  'default_user.c',
  'foreign.c',
  'load.c',
  'print.c',
  'registry.c',
  'replace.c',
  'rewrite.c',
  'runtime.c',
  'suggestion.c',
  'value.c',
)
