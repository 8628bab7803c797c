find_package(PkgConfig REQUIRED)
pkg_check_modules(COMPRESS REQUIRED IMPORTED_TARGET libdeflate liblz4 libxxhash libzstd zlib)
target_link_libraries(headrace PRIVATE PkgConfig::COMPRESS)
