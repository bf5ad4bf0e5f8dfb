# The same suite runs on a real GPU (label gpu) and on the simulator (label cuda-simulated).
function(skipped_test name label reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES LABELS "${label}" SKIP_REGULAR_EXPRESSION skipped)
endfunction()

if(NOT PLATOON_HAS_CUDA)
  skipped_test(gpu.hardware "gpu;cuda-simulated" "this build has no CUDA toolkit")
  return()
endif()

add_library(gpu_scenarios OBJECT scenarios.cpp)
target_link_libraries(gpu_scenarios PUBLIC collectives_sweep platoon_worker fmt::fmt)
target_compile_options(gpu_scenarios PRIVATE -O0)
add_executable(gpu_worker)
target_link_libraries(gpu_worker PRIVATE gpu_scenarios)

add_executable(gpu_bench ${PROJECT_SOURCE_DIR}/bench/gpu_bench.cpp)
target_link_libraries(gpu_bench PRIVATE Platoon::platoon platoon_bench platoon_collectives)

# The tests' Python has no library that can use a GPU. scripts/gpu-check runs those cases.
add_test(NAME gpu.hardware
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/suite ${PROJECT_BINARY_DIR} "!^(ddp|python)")
set_tests_properties(gpu.hardware PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 900)

find_path(PLATOON_NCCL_INCLUDE_DIR nccl.h HINTS ${PLATOON_CUDA_INCLUDE_DIR})
if(NOT PLATOON_NCCL_INCLUDE_DIR)
  skipped_test(gpu.simulated cuda-simulated "the simulator needs NCCL's header")
  return()
endif()
add_subdirectory(simulator)

# test_mutants.py writes a changed copy of a source file here, which then hides the original's object.
file(TOUCH ${CMAKE_CURRENT_BINARY_DIR}/mutant.cpp)
add_executable(gpu_mutant EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/mutant.cpp)
target_link_libraries(gpu_mutant PRIVATE gpu_scenarios)
target_compile_options(gpu_mutant PRIVATE -O0 -w)

# Some of them run the build tool, which takes one caller at a time.
file(GLOB pytest_files CONFIGURE_DEPENDS test_*.py)
foreach(file ${pytest_files})
  platoon_pytest(${file} LABELS cuda-simulated RESOURCE_LOCK build)
endforeach()
