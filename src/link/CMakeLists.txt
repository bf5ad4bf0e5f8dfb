platoon_module(link
  SOURCES channel.cpp file_state.cpp frames.cpp local_socket.cpp messages.cpp ports.cpp
          probe_listener.cpp requests.cpp status_page.cpp stream_sender.cpp tcp.cpp tunnels.cpp
          project_paths.cpp snapshot_file.cpp stacks.cpp resumable_stream.cpp
  PUBLIC platoon_base)

# Static, for the agent's sake and because each shared library slows every launch.
find_library(PLATOON_ZSTD libzstd.a REQUIRED)
find_library(PLATOON_XXHASH libxxhash.a REQUIRED)
platoon_module(link_files
  SOURCES files/content_hash.cpp files/file_socket.cpp files/file_tree.cpp files/relocation.cpp
  PUBLIC platoon_link ${PLATOON_ZSTD} ${PLATOON_XXHASH})
