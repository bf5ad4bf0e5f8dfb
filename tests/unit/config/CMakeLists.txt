platoon_unit_test(config
  SOURCES command_line_test.cpp hosts_test.cpp other_launchers_test.cpp rc_files_test.cpp
          schedulers_test.cpp sweep_test.cpp torchrun_test.cpp
  LIBRARIES platoon_config)
