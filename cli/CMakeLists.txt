find_package(CLI11 2.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(headrace_cli ${sources})
set_target_properties(headrace_cli PROPERTIES OUTPUT_NAME headrace)
target_link_libraries(headrace_cli PRIVATE
  headrace_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(headrace_cli headrace_modules)

# CLI11 is slow to compile, and runs once.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
headrace_install(headrace_cli ${CMAKE_INSTALL_BINDIR} ${to_library} ../lib)

# The library starts this, from beside its modules, to try a plug-in.
add_executable(headrace_probe probe/main.cpp)
set_target_properties(headrace_probe PROPERTIES
  OUTPUT_NAME plugin-probe RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/headrace)
target_link_libraries(headrace_probe PRIVATE headrace_internal)
add_dependencies(headrace_modules headrace_probe)
headrace_install(headrace_probe ${CMAKE_INSTALL_LIBDIR}/headrace ..)
