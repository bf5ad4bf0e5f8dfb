# The measuring loop, which bench/ also runs on MPI.
platoon_module(bench
  SOURCES benchmark.cpp options.cpp workload.cpp
  PRIVATE platoon_base platoon_config fmt::fmt)
if(PLATOON_HAS_CUDA)
  target_sources(platoon_bench PRIVATE gpu_memory.cpp)
  target_link_libraries(platoon_bench PRIVATE platoon_collectives)
else()
  target_sources(platoon_bench PRIVATE no_gpu_memory.cpp)
endif()

file(RELATIVE_PATH lib_from_helpers ${CMAKE_INSTALL_PREFIX}/${PLATOON_AGENT_DIR}
     ${CMAKE_INSTALL_FULL_LIBDIR})
add_executable(platoon-bench main.cpp)
# The shared library comes first, so that the collectives are its and not the archive's.
target_link_libraries(platoon-bench PRIVATE Platoon::platoon platoon_bench)
set_target_properties(platoon-bench PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${PLATOON_AGENT_DIR}
  INSTALL_RPATH "$ORIGIN/${lib_from_helpers};$ORIGIN/../../lib")  # installed, and as built
