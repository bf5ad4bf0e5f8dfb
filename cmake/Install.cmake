# Every installed file finds the others by a relative path, so the prefix can be moved.
include(CMakePackageConfigHelpers)

set(helpers platoon-agent platoon-bench platoon-stacks)
if(TARGET platoon-pmix)
  list(APPEND helpers platoon-pmix)
endif()

# A run path that is to be rewritten on installing has empty entries until then, and with those the
# loader searches the user's working folder for libraries.
set_target_properties(platoon-launcher platoon-command platoon ${helpers} PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS platoon-launcher platoon-command)
install(TARGETS ${helpers} DESTINATION ${PLATOON_AGENT_DIR})
if(PLATOON_PY_SPY)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/${PLATOON_AGENT_DIR}/py-spy DESTINATION ${PLATOON_AGENT_DIR})
endif()
install(TARGETS platoon EXPORT Platoon)
install(DIRECTORY include/platoon TYPE INCLUDE)
install(FILES etc/platoonrc.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/platoon)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Platoon)
install(EXPORT Platoon NAMESPACE Platoon:: FILE PlatoonConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(PlatoonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/PlatoonConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/platoon.pc.in platoon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/platoon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
