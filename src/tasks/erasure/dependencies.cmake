find_package(PkgConfig REQUIRED)
pkg_check_modules(ERASURE REQUIRED IMPORTED_TARGET libisal)
target_link_libraries(headrace PRIVATE PkgConfig::ERASURE)
