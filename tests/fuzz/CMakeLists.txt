add_library(fuzz_targets STATIC
  controller.cpp hosts.cpp launch.cpp link.cpp output.cpp records.cpp stacks.cpp)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC platoon_controller platoon_launcher_job_logic
  PRIVATE platoon_agent platoon_launcher_hangs platoon_launcher_watch platoon_stacks_counts
          fmt::fmt)
target_compile_options(fuzz_targets PRIVATE -O0)

platoon_unit_test(fuzz SOURCES replay_test.cpp LIBRARIES fuzz_targets)
target_compile_definitions(fuzz_test PRIVATE
  PLATOON_FUZZ_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")

# It links only with Clang; scripts/fuzz builds it.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
