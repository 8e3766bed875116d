server_sources += files(
  'advice.c',
  'base.c',
  'insight.c',
  'key_shape.c',
  'miniature.c',
  'miniature_cache.c',
  'misses.c',
  'pattern_tree.c',
  'patterns.c',
  'read_keys.c',
  'why.c',
)
