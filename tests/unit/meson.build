unit_sources = files(
  'common/glob_test.c',
  'server/config/load_test.c',
  'server/config/runtime_test.c',
  'server/config/sample.c',
)

test('unit', executable('unit', unit_sources, dependencies: runner, build_by_default: false),
  env: test_environment, timeout: 300)
