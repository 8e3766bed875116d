# What `meson install` adds to the daemon. Nothing goes into /etc, where it would replace a node's own file.
install_data('lapse.conf')

help2man = find_program('help2man', required: get_option('manual').disable_auto_if(not meson.can_run_host_binaries()))
if help2man.found()
  custom_target(input: 'lapsed.h2m', output: 'lapsed.1', install: true, install_dir: get_option('mandir') / 'man1',
    command: [help2man, '--no-info', '--source=Lapse ' + meson.project_version(),
      '--version-string=' + meson.project_version(), '--include=@INPUT@', '--output=@OUTPUT@', lapsed])
endif

if not systemd.found()
  subdir_done()
endif

paths = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'datadir': get_option('prefix') / get_option('datadir'),
}
foreach unit, names : {
  'lapse.service': {'title': 'Lapse cache', 'name': 'lapse', 'directory': 'lapse'},
  'lapse@.service': {'title': 'Lapse cache %i', 'name': '%i', 'directory': 'lapse-%i'},
}
  configure_file(input: 'lapse.service.in', output: unit, configuration: paths + names,
    install_dir: get_option('unitdir'))
endforeach
configure_file(input: 'tmpfiles.conf.in', output: 'lapse.conf', configuration: paths, install_dir: 'lib/tmpfiles.d')
install_data('sysusers.conf', rename: 'lapse.conf', install_dir: 'lib/sysusers.d')
