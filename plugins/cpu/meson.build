project('cpu', 'c', default_options: ['buildtype=release', 'c_std=c99', 'warning_level=3'])

# If this is not found, add headrace's lib/pkgconfig to PKG_CONFIG_PATH.
headrace = dependency('headrace-plugin')

shared_module('cpu', 'cpu.c',
  name_prefix: '',
  dependencies: headrace,
  install: true,
  install_dir: headrace.get_variable('plugindir'))
