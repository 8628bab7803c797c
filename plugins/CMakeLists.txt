# The reference plug-ins. Each sees only the public header, as it would outside this tree.
function(headrace_plugin name source)
  add_library(plugin_${name} MODULE ${source})
  target_include_directories(plugin_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(plugin_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/headrace/plugins)
  add_dependencies(headrace_modules plugin_${name})
  headrace_install(plugin_${name} ${CMAKE_INSTALL_LIBDIR}/headrace/plugins)
endfunction()

headrace_plugin(cpu cpu/cpu.c)
set_target_properties(plugin_cpu PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
list(FILTER warnings EXCLUDE REGEX virtual)
target_compile_options(plugin_cpu PRIVATE ${warnings})
if(CUDAToolkit_FOUND)
  headrace_plugin(cuda cuda/cuda.cu)
  target_link_libraries(plugin_cuda PRIVATE CUDA::cudart)
  set_target_properties(plugin_cuda PROPERTIES INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
endif()
install(DIRECTORY cpu cuda DESTINATION ${CMAKE_INSTALL_DATADIR}/headrace/plugins)

# A plug-in builds against the build tree as it does against an installation.
configure_file(${PROJECT_SOURCE_DIR}/include/headrace/plugin.h
               ${PROJECT_BINARY_DIR}/include/headrace/plugin.h COPYONLY)
set(to_include ../../include)
configure_file(headrace-plugin.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/headrace-plugin.pc @ONLY)

file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(headrace-plugin.pc.in headrace-plugin.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/headrace-plugin.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
