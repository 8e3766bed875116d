server_sources += files(
  'config_check.c',
  'conversation.c',
  'key_survey.c',
  'preflight.c',
)
