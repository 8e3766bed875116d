common_needs = [allocator, libm, libuv, openssl]
allocator_sources = get_option('b_sanitize') == 'none' ? files('pages.c') : []
common = declare_dependency(
  include_directories: root,
  dependencies: common_needs,
  link_with: library('common', include_directories: root, dependencies: common_needs, sources: allocator_sources + files(
    'clock.c',
    'containers/blob.c',
    'containers/buffer.c',
    'containers/buffer_print.c',
    'containers/histogram.c',
    'containers/key_sort.c',
    'containers/segments.c',
    'containers/timers.c',
    'digits.c',
    'glob.c',
    'invariant.c',
    'log.c',
    'memory.c',
    'net/endpoint.c',
    'net/tls_context.c',
    'net/tls_memory.c',
    'net/tls_options.c',
    'number.c',
    'series.c',
    'words.c',
  )),
)
