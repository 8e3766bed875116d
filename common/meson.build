common_needs = [allocator, libm, libuv, openssl]
allocator_sources = get_option('b_sanitize') == 'none' ? files('pages.c') : []
common = declare_dependency(
  include_directories: root,
  dependencies: common_needs,
  link_with: library('common', include_directories: root, dependencies: common_needs, sources: allocator_sources + files(
    'blob.c',
    'buffer.c',
    'clock.c',
    'digits.c',
    'endpoint.c',
    'glob.c',
    'histogram.c',
    'invariant.c',
    'log.c',
    'memory.c',
    'number.c',
    'segments.c',
    'series.c',
    'stream.c',
    'timers.c',
    'tls.c',
    'tls_context.c',
    'tls_memory.c',
    'tls_options.c',
    'words.c',
  )),
)
