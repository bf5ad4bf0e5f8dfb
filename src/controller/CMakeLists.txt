pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq>=4.3)
find_path(CPPZMQ_INCLUDE_DIR zmq_addon.hpp REQUIRED)

platoon_module(controller
  SOURCES ask_queue.cpp batch_queue.cpp central_copy.cpp client.cpp connection.cpp frames.cpp
          registry.cpp server.cpp
  PUBLIC platoon_base
  PRIVATE platoon_link PkgConfig::zmq fmt::fmt Threads::Threads)
target_include_directories(platoon_controller SYSTEM PRIVATE ${CPPZMQ_INCLUDE_DIR})
if(NOT PLATOON_SANITIZE)
  set_property(SOURCE central_copy.cpp PROPERTY COMPILE_OPTIONS -O3)  # for the vectoriser
endif()

if(zmq_LINK_LIBRARIES MATCHES "libzmq\\.so")
  add_library(platoon_lazy_zmq OBJECT lazy_zmq.cpp)
  target_include_directories(platoon_lazy_zmq SYSTEM PRIVATE ${zmq_INCLUDE_DIRS})
  target_link_libraries(platoon_lazy_zmq PUBLIC ${CMAKE_DL_LIBS})
endif()
