common_needs = [allocator, libm, libuv, openssl]
allocator_sources = get_option('b_sanitize') == 'none' ? files('pages.c') : []

# vectors.c chooses among these builds at run time. At -O3 the loops over a vector's lanes become single instructions.
vector_flags = {'base': []}
if host_machine.cpu_family() == 'x86_64'
  vector_flags += {
    'avx2': ['-mavx2', '-mpopcnt'],
    'avx512': ['-mavx512bw', '-mavx512vbmi', '-mavx512vpopcntdq', '-mpopcnt'],
  }
endif
vector_builds = []
foreach name, flags : vector_flags
  vector_builds += static_library(name + '_loops', 'vector_loops.c', include_directories: root, dependencies: xxhash,
    c_args: flags + '-DLOOPS_NAME=@0@_loops'.format(name), override_options: ['optimization=3', 'b_lto=false'])
endforeach

common = declare_dependency(
  include_directories: root,
  dependencies: common_needs,
  link_with: library('common', include_directories: root, dependencies: common_needs, link_with: vector_builds,
    sources: allocator_sources + files(
    'clock.c',
    'containers/blob.c',
    'containers/buffer.c',
    'containers/buffer_print.c',
    'containers/histogram.c',
    'containers/key_sort.c',
    'containers/segments.c',
    'containers/recent.c',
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
    'vectors.c',
    'words.c',
  )),
)
