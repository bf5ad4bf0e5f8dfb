platoon_module(worker
  SOURCES central_store.cpp job_connection.cpp packing.cpp session.cpp subgroups.cpp updates.cpp
          worker_job.cpp
  PUBLIC platoon_collectives platoon_controller platoon_link
  PRIVATE fmt::fmt)
# Like the reductions, the update steps rely on the vectoriser and must round alike on every host.
set_property(SOURCE updates.cpp PROPERTY COMPILE_OPTIONS -ffp-contract=off)
if(NOT PLATOON_SANITIZE)
  set_property(SOURCE updates.cpp APPEND PROPERTY COMPILE_OPTIONS -O3)
endif()

add_library(platoon SHARED central_parameters.cpp controller.cpp global_dynamics.cpp
                           param_sync.cpp process_group.cpp worker.cpp)
add_library(Platoon::platoon ALIAS platoon)
set_target_properties(platoon PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(platoon PUBLIC cxx_std_20)
target_include_directories(platoon PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(platoon PRIVATE platoon_worker fmt::fmt)
# It registers handlers for fork and exit, so it must never be unloaded.
target_link_options(platoon PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
