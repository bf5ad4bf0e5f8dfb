find_package(doctest REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_library(platoon_test_main STATIC support/doctest_main.cpp)
target_link_libraries(platoon_test_main PUBLIC doctest::doctest)
target_include_directories(platoon_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(platoon_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

add_custom_target(unit_tests)

# platoon_unit_test(NAME SOURCES ... LIBRARIES ...): one doctest program. Test code is left
# unoptimised, which halves its compile time.
function(platoon_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE platoon_test_main ${arg_LIBRARIES})
  target_compile_options(${name}_test PRIVATE -O0)
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME unit.${name} COMMAND ${name}_test)
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 600)
endfunction()

foreach(folder base config link controller collectives launcher devices queue hangs logs transfer)
  add_subdirectory(unit/${folder})
endforeach()
add_subdirectory(fuzz)
if(NOT PLATOON_BUILD_TESTS)
  return()
endif()

add_subdirectory(programs)
find_program(PLATOON_TEST_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin REQUIRED)

# platoon_pytest(FILE [PROPERTY VALUE]...): one CTest test, run in namespaces of its own.
function(platoon_pytest file)
  string(REGEX MATCH "([a-z]+)/test_([a-z0-9_]+)\\.py$" _ ${file})
  set(name ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
  add_test(NAME ${name}
           COMMAND ${PROJECT_SOURCE_DIR}/tests/support/isolate ${PLATOON_TEST_PYTHON} -B -m pytest -q
                   --build-dir=${PROJECT_BINARY_DIR} ${file})
  set_tests_properties(${name} PROPERTIES LABELS ${CMAKE_MATCH_1} TIMEOUT 1500 ${ARGN})
endfunction()

file(GLOB pytest_files CONFIGURE_DEPENDS system/test_*.py interop/test_*.py)
foreach(file ${pytest_files})
  platoon_pytest(${file})
endforeach()
# QEMU runs the unit tests for aarch64 many times slower.
set_tests_properties(system.portable PROPERTIES TIMEOUT 3600)
add_subdirectory(gpu)
