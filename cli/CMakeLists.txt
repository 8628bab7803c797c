find_package(CLI11 2.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(headrace_cli ${sources})
set_target_properties(headrace_cli PROPERTIES OUTPUT_NAME headrace)
target_link_libraries(headrace_cli PRIVATE
  headrace_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(headrace_cli headrace_modules)

# CLI11 is slow to compile, and runs once.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O1)
