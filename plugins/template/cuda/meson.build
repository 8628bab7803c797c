project('@NAME@', 'cuda', default_options: ['buildtype=release'])

# If this is not found, add headrace's lib/pkgconfig to PKG_CONFIG_PATH.
headrace = dependency('headrace-plugin')

shared_module('@NAME@', 'plugin.cu',
  name_prefix: '',
  dependencies: headrace,
  # Machine code for Turing, and PTX that the driver compiles for any later GPU.
  cuda_args: ['-arch=sm_75'],
  install: true,
  install_dir: headrace.get_variable('plugindir'))
