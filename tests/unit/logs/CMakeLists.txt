platoon_unit_test(logs SOURCES disk_thread_test.cpp logs_test.cpp LIBRARIES platoon_launcher_job)
