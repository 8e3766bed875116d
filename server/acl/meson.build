server_sources += files(
  'access.c',
  'commands.c',
  'denial_log.c',
  'selector.c',
  'selector_rules.c',
  'user.c',
  'users.c',
)
