# The page's files become string literals. CMake runs again when one of them changes.
set(page_files page.html page.css common.js charts.js job.js sweep.js main.js)
list(TRANSFORM page_files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/page/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(file ${page_files})
  get_filename_component(kind ${file} LAST_EXT)
  file(READ ${file} text)
  string(APPEND page${kind} "${text}")
endforeach()
configure_file(page_files.cpp.in page_files.cpp @ONLY)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

platoon_module(launcher_report
  SOURCES job_data.cpp page.cpp sweep_data.cpp timeline.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp
  PUBLIC platoon_launcher_watch nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt)
