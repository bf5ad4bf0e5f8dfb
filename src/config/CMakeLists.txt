find_package(nlohmann_json 3.9 REQUIRED)
pkg_check_modules(inih REQUIRED inih)

# Each shared library adds to the launcher's start-up time, and platoon-bench would need it on every
# host, so take archives where there are any.
find_library(PLATOON_INIH_LIBRARY NAMES libinih.a inih HINTS ${inih_LIBRARY_DIRS} REQUIRED)
find_library(PLATOON_BOOST_OPTIONS_LIBRARY libboost_program_options.a
             PATHS ${Boost_DIR}/../.. NO_DEFAULT_PATH)
if(NOT PLATOON_BOOST_OPTIONS_LIBRARY)
  set(PLATOON_BOOST_OPTIONS_LIBRARY Boost::program_options)
endif()

platoon_module(config
  SOURCES command.cpp command_line.cpp context.cpp device_list.cpp messages.cpp
          options.cpp query.cpp ranges.cpp shell_script.cpp unknown_option.cpp words.cpp
          hosts/host_list.cpp hosts/hostfile.cpp hosts/own_names.cpp rc/ini.cpp rc/rc_files.cpp
          planning/describe.cpp
          planning/inner_launcher.cpp planning/layers.cpp planning/load.cpp planning/placement.cpp
          planning/variables.cpp sweep/csv.cpp sweep/sweep.cpp
          help/bench_options.cpp help/pages.cpp help/screens.cpp help/unknown_command.cpp
          schedulers/allocation.cpp schedulers/flux.cpp schedulers/kubernetes.cpp
          schedulers/lsf.cpp schedulers/node_files.cpp schedulers/outer_launcher.cpp
          schedulers/slurm.cpp
          torchrun_options.cpp torchrun/copies.cpp torchrun/meeting.cpp torchrun/torchrun_line.cpp
          torchrun/torchrun_values.cpp planning/torchrun_plan.cpp
  PUBLIC platoon_base
  PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json ${PLATOON_BOOST_OPTIONS_LIBRARY}
          ${PLATOON_INIH_LIBRARY})
target_include_directories(platoon_config SYSTEM PRIVATE ${inih_INCLUDE_DIRS})
