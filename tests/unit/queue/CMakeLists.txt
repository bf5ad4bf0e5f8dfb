platoon_unit_test(queue
  SOURCES demand_test.cpp early_stop_test.cpp scheduler_test.cpp simulated_lab.cpp
          simulation_test.cpp workload.cpp
  LIBRARIES platoon_launcher_queue_logic)
# The sanitizers' builds are not optimised, and would take too long for 10,000.
if(PLATOON_SANITIZE)
  target_compile_definitions(queue_test PRIVATE FULL_WORKLOADS=500)
else()
  target_compile_definitions(queue_test PRIVATE FULL_WORKLOADS=10000)
endif()
