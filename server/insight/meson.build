server_sources += files(
  'base.c',
  'insight.c',
  'miniature.c',
  'miniature_cache.c',
  'misses.c',
)
