platoon_unit_test(logs SOURCES logs_test.cpp LIBRARIES platoon_launcher_job)
