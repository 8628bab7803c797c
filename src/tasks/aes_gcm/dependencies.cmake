find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
target_link_libraries(headrace PRIVATE OpenSSL::Crypto)
