server_sources += files(
  'alarm.c',
  'budget.c',
  'convert.c',
  'engine.c',
  'functions.c',
  'guarded_library.c',
  'json_library.c',
  'long_brackets.c',
  'msgpack_library.c',
  'os_library.c',
  'patches.c',
  'pattern.c',
  'pool.c',
  'random_library.c',
  'redis_library.c',
  'registration.c',
  'runner.c',
  'sandbox.c',
  'shebang.c',
  'string_library.c',
  'struct_library.c',
  'table_library.c',
)

# The functions that patches.c replaces.
lua_patches = []
foreach function : [
  '__sprintf_chk',
  'fpconv_g_fmt',
  'luaH_set',
  'luaH_setnum',
  'luaO_str2d',
  'luaS_newlstr',
  'luaU_undump',
  'lua_call',
  'lua_resume',
  'lua_setmetatable',
]
  lua_patches += '-Wl,--wrap=' + function
endforeach
lua = declare_dependency(dependencies: lua_libraries, link_args: lua_patches)
