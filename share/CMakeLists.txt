# pip puts a wheel's data under the environment's own prefix, where man and the shells look.
if(SKBUILD)
  set(CMAKE_INSTALL_DATADIR ${SKBUILD_DATA_DIR}/share)
  set(CMAKE_INSTALL_MANDIR ${SKBUILD_DATA_DIR}/share/man)
endif()

# The manual pages are written from the text and the option tables that `platoon help` prints.
add_executable(platoon-write-manual man/write_manual.cpp)
target_link_libraries(platoon-write-manual PRIVATE platoon_config fmt::fmt)
set_target_properties(platoon-write-manual PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(PLATOON_MANUAL_WRITER $<TARGET_FILE:platoon-write-manual> CACHE STRING
    "A platoon-write-manual that runs on this machine, for a build for another processor")
string(TIMESTAMP date "%Y-%m-%d" UTC)  # SOURCE_DATE_EPOCH, where that is set
set(manual ${CMAKE_CURRENT_BINARY_DIR}/man)
add_custom_command(OUTPUT ${manual}/man1/platoon.1
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${manual}
  COMMAND ${PLATOON_MANUAL_WRITER} ${manual} ${PROJECT_VERSION} ${date}
  DEPENDS platoon-write-manual
  COMMENT "Writing the manual pages"
  VERBATIM)
add_custom_target(manual ALL DEPENDS ${manual}/man1/platoon.1)
add_dependencies(platoon-command manual)  # so that a build of the programs alone can be installed
install(DIRECTORY ${manual}/ DESTINATION ${CMAKE_INSTALL_MANDIR})

# bash-completion loads the file that has the command's name.
foreach(command platoon platoon-launcher)
  install(FILES completion/platoon.bash RENAME ${command}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
install(FILES completion/platoon.zsh RENAME _platoon
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
