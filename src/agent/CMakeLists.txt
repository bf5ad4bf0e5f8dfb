platoon_module(agent_gpus
  SOURCES gpus/amd.cpp gpus/hardware.cpp gpus/intel.cpp gpus/inventory.cpp gpus/nvidia.cpp
          gpus/nvidia_health.cpp processes/tool_runner.cpp
  PUBLIC platoon_link)

platoon_module(agent
  SOURCES agent.cpp job_lock.cpp launcher_link.cpp worker_group.cpp
          claims/claim_names.cpp claims/claim_service.cpp
          container/container.cpp container/runtimes.cpp
          files/environment_draft.cpp files/environment_store.cpp files/file_server.cpp
          files/platform.cpp
          health/exclusions.cpp health/health_service.cpp health/xid_log.cpp
          mpi/detection.cpp mpi/mpi_service.cpp mpi/pmi_server.cpp mpi/pmix_process.cpp
          preload/fork_server.cpp preload/preloader.cpp preload/python_command.cpp
          preload/sweep_servers.cpp processes/inheritance.cpp
          processes/background.cpp processes/keeper.cpp processes/process_tree.cpp processes/scratch_folder.cpp
          services/carried_agents.cpp services/examination.cpp services/prober.cpp services/services.cpp
          services/sync_target.cpp
          snapshots/copy_changes.cpp snapshots/copy_service.cpp snapshots/private_copy.cpp
          snapshots/project_links.cpp snapshots/redirection.cpp
          stacks/read_proxy.cpp stacks/reader_store.cpp stacks/stack_service.cpp
          stacks/thread_capture.cpp
          workers/code_files.cpp workers/exit_causes.cpp workers/leftovers.cpp
          workers/preflight.cpp workers/shell_traps.cpp workers/stop_signals.cpp
          workers/usage_meter.cpp workers/worker_input.cpp workers/worker_service.cpp
          workers/worker_limits.cpp
  PUBLIC platoon_agent_gpus platoon_link_files
  PRIVATE Threads::Threads)

# The agent carries the fork server's source, since a host has nothing of Platoon's installed.
foreach(part server imports process program)
  file(READ preload/python/${part}.py ${part}_source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS preload/python/${part}.py)
endforeach()
configure_file(preload/python_sources.hpp.in generated/python_sources.hpp @ONLY)
target_include_directories(platoon_agent PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(platoon-agent main.cpp)
target_link_libraries(platoon-agent PRIVATE platoon_agent)
set_target_properties(platoon-agent PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${PLATOON_AGENT_DIR}
  INSTALL_RPATH "")
platoon_static(platoon-agent)
