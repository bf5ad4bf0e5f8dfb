platoon_unit_test(devices
  SOURCES inventory_test.cpp placement_test.cpp
  LIBRARIES platoon_agent_gpus platoon_launcher_hosts)
