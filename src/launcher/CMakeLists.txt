# libssh2 is loaded at run time, so only its header is needed here.
pkg_check_modules(ssh2 REQUIRED libssh2>=1.10)
find_package(nlohmann_json REQUIRED)

# One target for each folder, so that a unit test builds only what it needs.
platoon_module(launcher_terminal
  SOURCES disk_thread.cpp installation.cpp
          terminal/bar_rows.cpp terminal/console.cpp terminal/footer.cpp terminal/front_end.cpp
          terminal/input_reader.cpp terminal/job_process.cpp terminal/line_splitter.cpp
          terminal/printer.cpp terminal/startup_progress.cpp terminal/tty.cpp
          terminal/live_screen.cpp
  PUBLIC platoon_config platoon_link
  PRIVATE fmt::fmt Threads::Threads)

platoon_module(launcher_hosts
  SOURCES hosts/agent_delivery.cpp hosts/connector.cpp hosts/host_session.cpp hosts/host_set.cpp
          hosts/host_connection.cpp hosts/redialer.cpp hosts/launcher_cache.cpp hosts/login_queue.cpp
          hosts/devices/accelerator_type.cpp hosts/devices/choice.cpp hosts/devices/masks.cpp
          hosts/devices/gpu_use.cpp
          hosts/devices/placement.cpp hosts/devices/torchrun_choice.cpp
          hosts/network/controller_tunnels.cpp hosts/network/search.cpp hosts/network/survey.cpp
          hosts/sync/file_versions.cpp hosts/sync/folder_comparison.cpp
          hosts/sync/folder_listing.cpp hosts/sync/folder_sync.cpp
          hosts/transports/command_transport.cpp hosts/transports/helper_socket.cpp
          hosts/transports/hardware_variables.cpp
          hosts/transports/libssh2_keys.cpp hosts/transports/libssh2_library.cpp
          hosts/transports/libssh2_session.cpp
          hosts/transports/login_kill.cpp hosts/transports/prompts.cpp
          hosts/transports/slurm_grants.cpp hosts/transports/slurm_jobs.cpp
          hosts/transports/srun_transport.cpp hosts/transports/ssh_advice.cpp
          hosts/transports/ssh_settings.cpp hosts/transports/ssh_transport.cpp
  PUBLIC platoon_launcher_terminal
  PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(platoon_launcher_hosts SYSTEM PRIVATE ${ssh2_INCLUDE_DIRS})

platoon_module(launcher_transfer
  SOURCES transfer/environment_listing.cpp transfer/environment_shipping.cpp transfer/file_task.cpp
          transfer/python_environment.cpp transfer/result_exchange.cpp transfer/result_merge.cpp
  PUBLIC platoon_launcher_hosts platoon_link_files
  PRIVATE fmt::fmt Threads::Threads)

file(READ transfer/probe.py probe_source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS transfer/probe.py)
configure_file(transfer/probe_source.hpp.in generated/probe_source.hpp @ONLY)
target_include_directories(platoon_launcher_transfer PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

platoon_module(launcher_snapshot
  SOURCES snapshot/git.cpp snapshot/host_copies.cpp snapshot/project_listing.cpp
          snapshot/take_snapshot.cpp
  PUBLIC platoon_launcher_hosts
  PRIVATE fmt::fmt)

platoon_module(launcher_hangs
  SOURCES hangs/diagnosis.cpp hangs/hang_detector.cpp hangs/job_stacks.cpp hangs/merged_stacks.cpp
          hangs/position.cpp hangs/stacks_text.cpp hangs/wait_profile.cpp
  PUBLIC platoon_launcher_terminal
  PRIVATE nlohmann_json::nlohmann_json fmt::fmt)

platoon_module(launcher_watch
  SOURCES watch/attempt_history.cpp watch/growing_file.cpp watch/job_index.cpp watch/job_status.cpp
          watch/job_view.cpp watch/json.cpp watch/known_job.cpp watch/log_reader.cpp
          watch/job_search.cpp watch/json_log.cpp
          watch/status_client.cpp watch/status_server.cpp watch/table.cpp watch/tracked_folder.cpp
          watch/sweep_table.cpp watch/sweep_view.cpp watch/unfinished_jobs.cpp
          watch/utc_time.cpp watch/slurm/slurm_jobs_view.cpp watch/slurm/slurm_record.cpp
          watch/slurm/slurm_tools.cpp
          watch/line_times.cpp watch/samples.cpp
  PUBLIC platoon_launcher_terminal
  PRIVATE nlohmann_json::nlohmann_json fmt::fmt)

add_subdirectory(report)

# The parts of job/ that do no I/O.
platoon_module(launcher_job_logic
  SOURCES job/frameworks/framework.cpp job/frameworks/framework_setup.cpp
          job/frameworks/mpi_world.cpp
          job/machine/host_pool.cpp job/machine/job_machine.cpp job/machine/root_cause.cpp
          job/health/gpu_findings.cpp job/machine/failure_streaks.cpp
          job/report/hints.cpp job/report/output_tail.cpp job/report/printed_error.cpp
          job/machine/progress_filter.cpp job/start/worker_environment.cpp
  PUBLIC platoon_launcher_hosts
  PRIVATE fmt::fmt)

platoon_module(launcher_job
  SOURCES job/attempt.cpp job/job.cpp job/job_control.cpp job/measurement.cpp
          job/driver/job_actions.cpp job/driver/job_driver.cpp job/driver/job_inputs.cpp
          job/job_notices.cpp job/health/health_checks.cpp job/report/code_report.cpp
          job/leftover_removal.cpp job/start/open_files.cpp job/stop_requests.cpp
          job/logs/job_record.cpp job/logs/log_folder.cpp job/logs/output_log.cpp
          job/logs/late_output.cpp job/logs/sample_log.cpp job/logs/time_log.cpp
          job/logs/worker_output.cpp
          job/logs/log_writer.cpp job/logs/stream_logs.cpp
          job/monitor/final_stacks.cpp job/monitor/monitor.cpp job/monitor/saved_stacks.cpp
          job/monitor/stack_answers.cpp job/monitor/stack_query.cpp
          job/report/error_file.cpp job/report/report.cpp job/report/stall_report.cpp
          job/start/preloading.cpp
          job/start/host_setup.cpp job/start/launch.cpp job/start/rendezvous.cpp
          job/start/file_warnings.cpp job/start/shell_limits.cpp job/start/user_controller.cpp
          job/notify.cpp job/start/gpu_claiming.cpp job/start/snapshot_start.cpp
          job/results.cpp job/start/container_start.cpp job/start/host_preparation.cpp
  PUBLIC platoon_launcher_hangs platoon_launcher_job_logic platoon_launcher_snapshot
         platoon_launcher_transfer platoon_launcher_watch
  PRIVATE platoon_controller nlohmann_json::nlohmann_json fmt::fmt)

# The parts of queue/ that do no I/O.
platoon_module(launcher_queue_logic
  SOURCES queue/demand.cpp queue/early_stop.cpp queue/scheduler.cpp
  PUBLIC platoon_link)

platoon_module(launcher_queue
  SOURCES queue/allocator.cpp queue/dependency.cpp queue/detached_job.cpp queue/foreground_job.cpp
          queue/gpu_request.cpp queue/grant.cpp queue/host_link.cpp queue/host_offer.cpp
          queue/queue_client.cpp queue/queue_entry.cpp queue/queue_process.cpp
          queue/queued_sweep.cpp queue/run_process.cpp queue/run_process_main.cpp
          queue/allocation_end.cpp queue/secrets.cpp queue/submission.cpp
          queue/carried_links.cpp queue/linger_client.cpp queue/lingering.cpp
  PUBLIC platoon_launcher_job platoon_launcher_queue_logic
  PRIVATE fmt::fmt)

platoon_module(launcher_slurm
  SOURCES slurm/sbatch.cpp slurm/sbatch_options.cpp slurm/slurm_job.cpp
  PUBLIC platoon_launcher_queue
  PRIVATE fmt::fmt)

# The part of commands/doctor/ that does no I/O.
platoon_module(launcher_doctor_logic
  SOURCES commands/doctor/deep_verdicts.cpp
  PUBLIC platoon_base
  PRIVATE fmt::fmt)

platoon_module(launcher
  SOURCES commands/bench.cpp commands/common.cpp commands/help.cpp commands/host_command.cpp
          commands/logs.cpp commands/ps.cpp commands/stop.cpp commands/remote_jobs.cpp
          commands/launching.cpp commands/rerun.cpp commands/follow_sweep.cpp commands/wait.cpp
          commands/launch_code.cpp commands/report.cpp commands/stacks.cpp
          commands/envs.cpp commands/fetch.cpp commands/python_launch.cpp
          commands/internal_processes.cpp
          commands/completion/completion.cpp commands/completion/names.cpp
          commands/gpus/gpus.cpp commands/gpus/lab_json.cpp commands/gpus/lab_table.cpp
          commands/gpus/lab_view.cpp
          commands/doctor/diagnosis.cpp commands/doctor/doctor.cpp commands/doctor/presentation.cpp
          commands/doctor/deep_check.cpp commands/doctor/test_job.cpp
  PUBLIC platoon_launcher_doctor_logic platoon_launcher_report platoon_launcher_slurm
  PRIVATE nlohmann_json::nlohmann_json fmt::fmt)

file(RELATIVE_PATH agent_dir_from_bin ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_PREFIX}/${PLATOON_AGENT_DIR})
set_source_files_properties(installation.cpp PROPERTIES COMPILE_DEFINITIONS
  "PLATOON_HELPERS_FROM_BIN=\"${agent_dir_from_bin}\";PLATOON_VERSION=\"${PROJECT_VERSION}\"")

set_source_files_properties(commands/doctor/deep_check.cpp PROPERTIES COMPILE_DEFINITIONS
  PLATOON_BENCH_HAS_CUDA=$<BOOL:${PLATOON_HAS_CUDA}>)

add_executable(platoon-launcher commands/launcher_main.cpp)
add_executable(platoon-command commands/platoon_main.cpp)
set_target_properties(platoon-command PROPERTIES OUTPUT_NAME platoon)
foreach(program platoon-launcher platoon-command)
  target_link_libraries(${program} PRIVATE platoon_launcher)
  if(TARGET platoon_lazy_zmq)
    target_link_libraries(${program} PRIVATE platoon_lazy_zmq)
  endif()
  target_link_options(${program} PRIVATE LINKER:--as-needed)
  add_dependencies(${program} platoon-agent platoon-stacks)
  if(TARGET platoon-pmix)
    add_dependencies(${program} platoon-pmix)
  endif()
endforeach()
