# A user's project, which the tests build against an installed Platoon.
cmake_minimum_required(VERSION 3.16)
project(Consumer CXX)
find_package(Platoon 0.1 REQUIRED)
add_executable(sum sum.cpp)
target_link_libraries(sum PRIVATE Platoon::platoon)
add_executable(unwinding EXCLUDE_FROM_ALL unwinding.cpp)
target_link_libraries(unwinding PRIVATE Platoon::platoon)
