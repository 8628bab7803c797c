find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(XDP QUIET IMPORTED_TARGET libxdp libbpf>=1.0)
endif()
find_program(HEADRACE_BPF_COMPILER NAMES clang-19 clang DOC "A clang that compiles for BPF")
if(NOT XDP_FOUND OR NOT HEADRACE_BPF_COMPILER)
  message(STATUS "There is no libxdp, no libbpf or no clang: the xdp module will not be built")
  return()
endif()

# -g gives the BTF that describes the maps. The kernel's headers need those of this architecture.
set(program ${CMAKE_CURRENT_BINARY_DIR}/receive.bpf.o)
add_custom_command(
  OUTPUT ${program}
  COMMAND ${HEADRACE_BPF_COMPILER} -target bpf -O2 -g -Wall -Wextra
          $<$<BOOL:${HEADRACE_WERROR}>:-Werror> ${XDP_CFLAGS}
          -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/bpf/receive.c -o ${program}
  DEPENDS bpf/receive.c bpf/shared.h bpf/steering.h
  COMMAND_EXPAND_LISTS VERBATIM)
set_source_files_properties(program.cpp PROPERTIES
  OBJECT_DEPENDS ${program} COMPILE_DEFINITIONS HEADRACE_BPF_OBJECT="${program}")

headrace_module(xdp interface.cpp module.cpp netlink.cpp program.cpp rx.cpp rx_ring.cpp
                rx_setup.cpp socket.cpp tx.cpp)
target_link_libraries(headrace_xdp PRIVATE PkgConfig::XDP)
