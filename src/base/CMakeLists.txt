platoon_module(base PIECEMEAL
  SOURCES children.cpp environment.cpp event_loop.cpp fd.cpp interfaces.cpp problem.cpp process.cpp
          text.cpp elf_file.cpp
          cores.cpp library_settings.cpp process_limits.cpp
  PRIVATE Boost::headers Threads::Threads)
target_compile_definitions(platoon_base PUBLIC PLATOON_MACHINE="${CMAKE_SYSTEM_PROCESSOR}")
