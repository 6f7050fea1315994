# PKG_CONFIG_PATH=$PWD/capi cmake -S capi/example -B build && cmake --build build && build/echo
cmake_minimum_required(VERSION 3.10)
project(echo C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(COLIB REQUIRED IMPORTED_TARGET colib)

add_executable(echo echo.c)
target_link_libraries(echo PkgConfig::COLIB)
