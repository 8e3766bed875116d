# Each program holds many suites, because linking with LTO is slow. CK_RUN_SUITE and CK_RUN_CASE pick among them.
check = dependency('check', required: false)
if not check.found()
  subdir_done()
endif

runner = declare_dependency(sources: files('unit/runner.c', 'unit/server/store/fixture.c'), dependencies: [check, server])
test_environment = {
  'ASAN_OPTIONS': 'detect_leaks=1',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

subdir('unit')
subdir('sim')
subdir('fuzz')
