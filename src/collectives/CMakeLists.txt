# UCX is loaded at run time, so only its headers are needed here.
pkg_check_modules(UCX REQUIRED ucx>=1.10)

platoon_module(collectives PIECEMEAL
  SOURCES elements/reduction.cpp
          common/fork.cpp common/rank_map.cpp
          calls/call.cpp calls/dispatch.cpp calls/signature.cpp
          shm/heap.cpp shm/host_page.cpp
          ucx/library.cpp ucx/network.cpp
          waiting/stall_reporter.cpp waiting/waiter.cpp
          in_host/copier.cpp in_host/direct_algorithms.cpp in_host/host_algorithms.cpp
          in_host/slot_exchange.cpp
          cluster/cluster_algorithms.cpp cluster/flat_algorithms.cpp
          cluster/inter_host_steps.cpp
          engine/engine.cpp engine/executor.cpp engine/route.cpp engine/transfers.cpp
          communicator.cpp group.cpp
  PUBLIC platoon_base
  PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(platoon_collectives SYSTEM PRIVATE ${UCX_INCLUDE_DIRS})

# The kernels rely on the vectoriser, and must round alike on every host of a job.
set_property(SOURCE elements/reduction.cpp PROPERTY COMPILE_OPTIONS -ffp-contract=off)
if(NOT PLATOON_SANITIZE)
  set_property(SOURCE elements/reduction.cpp APPEND PROPERTY COMPILE_OPTIONS -O3)
endif()

# With generic tuning GCC clears each Call with `rep stos`, a sixth of the cost of a small call.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_property(SOURCE group.cpp PROPERTY COMPILE_OPTIONS -mtune=skylake)
endif()

if(PLATOON_HAS_CUDA)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  platoon_fatbin(${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/cuda/kernels.cu)
  target_sources(platoon_collectives PRIVATE
    cuda/arena.cpp cuda/block_algorithms.cpp cuda/device.cpp cuda/driver.cpp cuda/ipc_algorithms.cpp
    cuda/queue.cpp cuda/signals.cpp cuda/user_stream.cpp
    gpu/arbiter.cpp gpu/backend.cpp gpu/gpu_transfers.cpp gpu/local_work.cpp gpu/location.cpp
    gpu/nccl_pair.cpp gpu/operation.cpp gpu/path.cpp gpu/stream_aborter.cpp gpu/two_level.cpp
    nccl/communicator.cpp nccl/library.cpp nccl/nccl_algorithms.cpp)
  target_include_directories(platoon_collectives SYSTEM PUBLIC ${PLATOON_CUDA_INCLUDE_DIR})
  set_source_files_properties(cuda/queue.cpp PROPERTIES OBJECT_DEPENDS ${fatbin}
                              COMPILE_DEFINITIONS PLATOON_FATBIN="${fatbin}")
else()
  target_sources(platoon_collectives PRIVATE gpu/no_cuda.cpp)
endif()
