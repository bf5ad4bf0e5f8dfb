platoon_unit_test(queue
  SOURCES demand_test.cpp early_stop_test.cpp scheduler_test.cpp simulated_lab.cpp
          simulation_test.cpp workload.cpp
  LIBRARIES platoon_launcher_queue_logic)
