find_package(nlohmann_json REQUIRED)
pkg_check_modules(libdw REQUIRED libdw>=0.188)

platoon_module(stacks_counts
  SOURCES flight_recorder.cpp pickle.cpp ras.cpp
  PUBLIC platoon_link nlohmann_json::nlohmann_json)

add_executable(platoon-stacks ancestor.cpp main.cpp native_stacks.cpp python_stacks.cpp symbols.cpp
                              worker_reader.cpp)
target_include_directories(platoon-stacks SYSTEM PRIVATE ${libdw_INCLUDE_DIRS})
target_link_directories(platoon-stacks PRIVATE ${libdw_STATIC_LIBRARY_DIRS})
target_link_libraries(platoon-stacks PRIVATE platoon_stacks_counts Threads::Threads
                                             ${libdw_STATIC_LIBRARIES} ${CMAKE_DL_LIBS})
set_target_properties(platoon-stacks PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${PLATOON_AGENT_DIR}
  INSTALL_RPATH "")
platoon_static(platoon-stacks)
if(NOT PLATOON_SANITIZE)
  target_link_options(platoon-stacks PRIVATE LINKER:--wrap=dlopen)
endif()

# The program in py-spy's wheel is static too.
find_program(PLATOON_PY_SPY py-spy HINTS ${PROJECT_SOURCE_DIR}/.venv-py-spy/bin)
if(PLATOON_PY_SPY)
  configure_file(${PLATOON_PY_SPY} ${PROJECT_BINARY_DIR}/${PLATOON_AGENT_DIR}/py-spy COPYONLY)
else()
  message(WARNING "No py-spy: this build will show no Python stacks. Run `pip install py-spy`.")
endif()
