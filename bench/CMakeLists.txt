# mpi_bench.cpp, once for each MPI that is installed. compare.py builds them.
function(mpi_bench name library)
  add_executable(bench-${name} EXCLUDE_FROM_ALL mpi_bench.cpp)
  target_compile_definitions(bench-${name} PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
  target_link_libraries(bench-${name} PRIVATE platoon_bench ${library})
  set_target_properties(bench-${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

foreach(mpi mpich ompi-c)
  pkg_check_modules(${mpi} QUIET IMPORTED_TARGET ${mpi})
  if(${mpi}_FOUND)
    mpi_bench(${mpi} PkgConfig::${mpi})
  endif()
endforeach()
foreach(mpi mpich5 openmpi5)
  set(prefix ${PROJECT_SOURCE_DIR}/.venv-${mpi})
  if(EXISTS ${prefix}/lib/libmpi.so)
    mpi_bench(${mpi} ${prefix}/lib/libmpi.so)
    target_include_directories(bench-${mpi} SYSTEM PRIVATE ${prefix}/include)
    # Its own libraries need the newer libstdc++ that lies beside them.
    target_link_options(bench-${mpi} PRIVATE LINKER:--allow-shlib-undefined)
  endif()
endforeach()

add_executable(bench-socket EXCLUDE_FROM_ALL socket_bench.cpp)
target_link_libraries(bench-socket PRIVATE platoon_bench platoon_base)
target_compile_options(bench-socket PRIVATE -O3)
set_target_properties(bench-socket PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# startup.py builds it.
add_executable(bench-join EXCLUDE_FROM_ALL join_bench.cpp)
target_link_libraries(bench-join PRIVATE platoon_controller zmq fmt::fmt)
set_target_properties(bench-join PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
