# The seeded suite, which tests/programs/collectives also runs, in real processes.
add_library(collectives_sweep STATIC reference.cpp sweep.cpp)
target_include_directories(collectives_sweep PUBLIC ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(collectives_sweep PRIVATE -O1)

platoon_unit_test(collectives
  SOURCES failures_test.cpp interface_test.cpp messages_test.cpp results_test.cpp thread_job.cpp
  LIBRARIES collectives_sweep platoon_collectives)
