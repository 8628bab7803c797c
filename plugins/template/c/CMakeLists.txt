cmake_minimum_required(VERSION 3.18)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(@NAME@ LANGUAGES C)

# If this is not found, add headrace's lib/pkgconfig to PKG_CONFIG_PATH.
find_package(PkgConfig REQUIRED)
pkg_check_modules(headrace REQUIRED IMPORTED_TARGET headrace-plugin)
pkg_get_variable(plugin_folder headrace-plugin plugindir)

add_library(plugin MODULE plugin.c)
set_target_properties(plugin PROPERTIES PREFIX "" OUTPUT_NAME @NAME@)
target_link_libraries(plugin PRIVATE PkgConfig::headrace)
install(TARGETS plugin DESTINATION ${plugin_folder})
