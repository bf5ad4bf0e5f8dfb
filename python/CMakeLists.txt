# A part of the main build, or a project of its own: scripts/build-python makes the package for
# another Python against the library of a finished build, PLATOON_BUILD.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(PlatoonPython LANGUAGES CXX)
  include(GNUInstallDirs)
  include(../cmake/BuildSettings.cmake)
  add_library(Platoon::platoon SHARED IMPORTED)
  set_target_properties(Platoon::platoon PROPERTIES
    IMPORTED_LOCATION ${PLATOON_BUILD}/lib/libplatoon.so
    INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/../include)
  # A module for 3.12 then loads in every later Python. nanobind takes this target, which CMake
  # defines only from 3.26, as leave to build one; on Linux it links nothing.
  add_library(Python::SABIModule INTERFACE IMPORTED)
  set(stable_abi STABLE_ABI)
elseif(NOT SKBUILD)
  find_program(Python_EXECUTABLE python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin REQUIRED)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(platoon_python NB_SUPPRESS_WARNINGS ${stable_abi} native/arrays.cpp
                    native/collectives.cpp native/module.cpp native/training.cpp)
# Its own warnings are not ours to mend.
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)
  endif()
endforeach()
target_link_libraries(platoon_python PRIVATE Platoon::platoon)

# With PYTHONPATH=build/python, the package runs from the build tree.
set(package ${CMAKE_CURRENT_BINARY_DIR}/platoon)
set_target_properties(platoon_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/platoon platoon/*.py* platoon/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(entry ${entries} _launch channel training)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/platoon/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

# A wheel holds a whole prefix, as platoon/_prefix. It can hold no links, so the library has one name.
if(SKBUILD)
  set_property(TARGET platoon PROPERTY VERSION)
  set_property(TARGET platoon PROPERTY SOVERSION)
  set_target_properties(platoon_python PROPERTIES INSTALL_RPATH "$ORIGIN/_prefix/${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS platoon_python DESTINATION ${SKBUILD_PLATLIB_DIR}/platoon)
endif()
