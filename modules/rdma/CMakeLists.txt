find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(RDMA QUIET IMPORTED_TARGET GLOBAL libibverbs librdmacm)
endif()
if(NOT RDMA_FOUND)
  message(STATUS "pkg-config finds no libibverbs or no librdmacm: the rdma module will not be built")
  return()
endif()

headrace_module(rdma address.cpp connection.cpp domain.cpp module.cpp queue_pair.cpp session.cpp
                     stream_rx.cpp stream_tx.cpp translator.cpp wire.cpp)
target_link_libraries(headrace_rdma PRIVATE PkgConfig::RDMA)
