project('lapse', 'c',
  version: '0.3.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c17', 'buildtype=debugoptimized', 'warning_level=2', 'b_lto=true', 'default_library=static'],
)

compiler = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DLAPSE_VERSION="@0@"'.format(meson.project_version()),
  # Table rows name only the fields that they need.
  '-Wno-missing-field-initializers',
  '-Wmissing-prototypes',
  '-Wvla',
  '-fstack-protector-strong',
  language: 'c',
)
root = include_directories('.')

libuv = dependency('libuv', version: '>=1.44')
microhttpd = dependency('libmicrohttpd')
protobuf_c = dependency('libprotobuf-c')
openssl = dependency('openssl', version: '>=3.0')
# Static, so that the linker can put server/script/patches.c between Lua's own files.
lua_libraries = [dependency('lua5.1', version: '==5.1.5').partial_dependency(compile_args: true)]
foreach name : ['lua5.1-cjson', 'lua5.1-bitop', 'lua5.1']
  lua_libraries += compiler.find_library(name, static: true)
endforeach
xxhash = dependency('libxxhash')
lzf = dependency('liblzf')
zstd = dependency('libzstd', version: '>=1.5')
isal = dependency('libisal')
libm = compiler.find_library('m')

systemd = dependency('libsystemd', required: get_option('systemd'))
if systemd.found()
  systemd = declare_dependency(dependencies: systemd, compile_args: '-DLAPSE_SYSTEMD')
endif

# The sanitizers cannot see into jemalloc, so their builds keep the system allocator.
allocator = []
if get_option('b_sanitize') == 'none'
  allocator = dependency('jemalloc')
  add_project_arguments('-DLAPSE_JEMALLOC', language: 'c')
endif

subdir('common')
subdir('proto')
subdir('replication')
subdir('server')

lapsed = executable('lapsed', 'server/main.c', dependencies: server, install: true)
subdir('deploy/service')
if get_option('tests')
  subdir('tests')
endif
