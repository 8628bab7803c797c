# Each file is one program, bin/NAME, built as a user's would be: without nvcc or private headers.
file(GLOB examples CONFIGURE_DEPENDS *.cpp)
foreach(source ${examples})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE headrace::headrace)
  add_dependencies(${name} headrace_modules)
endforeach()
