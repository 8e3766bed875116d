# Only in the build directory that tests/fuzz/run sets up.
if '-fsanitize=fuzzer-no-link' not in get_option('c_args')
  subdir_done()
endif

harness_needs = [server, check.partial_dependency(compile_args: true)]
harness = static_library('harness', 'fuzz.c', 'nodes.c', 'records.c', 'scratch.c', simulator,
  '../unit/server/store/fixture.c', dependencies: harness_needs)

# Each target, with the library functions that it replaces.
foreach name, replaced : {
  'acl': [],
  'aof': [],
  'commands': [],
  'compressed': [],
  'config': ['fopen64', 'glob64'],
  'files': [],
  'forwarding': [],
  'frames': [],
  'hello': [],
  'index': [],
  'lua': [],
  'migrate': [],
  'patterns': [],
  'preflight': [],
  'rdb': [],
  'sign_in': ['MHD_get_connection_info', 'MHD_lookup_connection_value'],
  'source': [],
}
  link_args = ['-fsanitize=fuzzer']
  foreach function : replaced
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable(name, name + '.c', dependencies: harness_needs, link_with: harness, link_args: link_args)
endforeach
