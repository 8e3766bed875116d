sandbox_source = import('fs').read('sandbox.lua').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'sandbox_source.h', configuration: {'SANDBOX_SOURCE': '"' + sandbox_source + '"'})

server_sources += files(
  'budget.c',
  'convert.c',
  'engine.c',
  'json_library.c',
  'msgpack_library.c',
  'random_library.c',
  'redis_library.c',
  'runner.c',
  'sandbox.c',
  'shebang.c',
  'struct_library.c',
)
