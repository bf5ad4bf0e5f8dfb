pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq>=4.3)
find_path(CPPZMQ_INCLUDE_DIR zmq_addon.hpp REQUIRED)

platoon_module(controller
  SOURCES ask_queue.cpp batch_queue.cpp central_copy.cpp client.cpp connection.cpp frames.cpp
          registry.cpp server.cpp
  PUBLIC platoon_base
  PRIVATE PkgConfig::zmq fmt::fmt Threads::Threads)
target_include_directories(platoon_controller SYSTEM PRIVATE ${CPPZMQ_INCLUDE_DIR})
if(NOT PLATOON_SANITIZE)
  set_property(SOURCE central_copy.cpp PROPERTY COMPILE_OPTIONS -O3)  # for the vectoriser
endif()
