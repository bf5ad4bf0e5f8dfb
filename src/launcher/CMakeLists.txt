pkg_check_modules(ssh2 REQUIRED IMPORTED_TARGET libssh2>=1.10)
find_package(nlohmann_json REQUIRED)

# What needs no link to a host. Unit tests take only this, which shortens the sanitizers' builds.
platoon_module(launcher_logic
  SOURCES installation.cpp start/command.cpp start/worker_environment.cpp
          machine/blame.cpp machine/host_pool.cpp machine/job_machine.cpp machine/job_phases.cpp
          report/hints.cpp report/last_words.cpp report/output_tail.cpp
          front_end/bar_rows.cpp front_end/line_splitter.cpp
          watch/growing_file.cpp watch/observation.cpp
          connect/slurm_grants.cpp connect/ssh_settings.cpp network/search.cpp
          devices/accelerator_type.cpp devices/choice.cpp devices/masks.cpp devices/placement.cpp
          frameworks/either_mpi.cpp frameworks/framework.cpp frameworks/horovod.cpp
          frameworks/jax.cpp frameworks/mpi_world.cpp frameworks/mpich.cpp frameworks/openmpi.cpp
          frameworks/registry.cpp frameworks/tensorflow.cpp
  PUBLIC platoon_config platoon_link
  PRIVATE fmt::fmt)

platoon_module(launcher
  SOURCES job/attempt.cpp job/audience.cpp job/input_relay.cpp job/job.cpp job/measurement.cpp
          start/folder_sync.cpp start/rendezvous.cpp start/steps.cpp start/user_controller.cpp
          report/error_file.cpp report/report.cpp report/stall_report.cpp
          logs/job_record.cpp logs/log_folder.cpp logs/output_log.cpp logs/worker_output.cpp
          front_end/footer.cpp front_end/front_end.cpp front_end/input_reader.cpp
          front_end/printer.cpp front_end/terminal.cpp
          console/console.cpp console/job_process.cpp console/progress.cpp
          commands/common.cpp commands/doctor.cpp commands/run.cpp
          commands/bench.cpp commands/help.cpp commands/completion/completion.cpp
          commands/completion/names.cpp
          connect/agent_delivery.cpp connect/command_transport.cpp connect/connector.cpp
          connect/helper_socket.cpp connect/host_link.cpp connect/libssh2_keys.cpp
          connect/libssh2_session.cpp
          connect/login_queue.cpp connect/prompts.cpp connect/srun_transport.cpp
          connect/ssh_advice.cpp connect/ssh_transport.cpp
          doctor/checkup.cpp doctor/diagnosis.cpp doctor/presentation.cpp
          network/controller_tunnels.cpp network/survey.cpp
          watch/job_index.cpp watch/job_view.cpp watch/json.cpp watch/known_job.cpp
          watch/log_reader.cpp watch/reception.cpp watch/table.cpp watch/visit.cpp
          commands/jobs.cpp commands/logs.cpp commands/ps.cpp commands/stop.cpp
  PUBLIC platoon_launcher_logic
  PRIVATE platoon_controller PkgConfig::ssh2 nlohmann_json::nlohmann_json fmt::fmt Threads::Threads)

file(RELATIVE_PATH agent_dir_from_bin ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_PREFIX}/${PLATOON_AGENT_DIR})
set_source_files_properties(installation.cpp PROPERTIES COMPILE_DEFINITIONS
  "PLATOON_HELPERS_FROM_BIN=\"${agent_dir_from_bin}\";PLATOON_VERSION=\"${PROJECT_VERSION}\"")

add_executable(platoon-launcher commands/launcher_main.cpp)
add_executable(platoon-command commands/platoon_main.cpp)
set_target_properties(platoon-command PROPERTIES OUTPUT_NAME platoon)
foreach(program platoon-launcher platoon-command)
  target_link_libraries(${program} PRIVATE platoon_launcher)
  add_dependencies(${program} platoon-agent)
  if(TARGET platoon-pmix)
    add_dependencies(${program} platoon-pmix)
  endif()
endforeach()
