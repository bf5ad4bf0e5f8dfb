platoon_unit_test(launcher
  SOURCES bar_rows_test.cpp host_set_test.cpp job_machine_test.cpp launcher_test.cpp
          mpi_world_test.cpp network_test.cpp printed_error_test.cpp simulation_test.cpp
          progress_filter_test.cpp slurm_grants_test.cpp watch_test.cpp health_test.cpp
  LIBRARIES platoon_launcher_doctor_logic platoon_launcher_job_logic platoon_launcher_watch)
