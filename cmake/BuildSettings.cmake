if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Most of a small file's compile time goes on the templates that all of them use. The price is that
# the file-local names of one target must differ. In the cache, it would reach a parent project.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The build tree has the shape of an installed prefix, so programs find each other alike in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(PLATOON_AGENT_DIR libexec/platoon)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${lib_from_bin}")

# GCC 12's -Wrestrict misfires inside std::string (GCC bug 105651), and its
# -Wmaybe-uninitialized inside std::variant (80635).
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
if(PLATOON_WERROR)
  add_compile_options(-Werror)
endif()
if(PLATOON_SANITIZE)
  # Asio has fences, which ThreadSanitizer does not model and GCC warns of.
  add_compile_options(-fsanitize=${PLATOON_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=${PLATOON_SANITIZE})
endif()

# platoon_static(TARGET): a program that runs on a host with nothing installed. The sanitizers
# cannot link that way.
function(platoon_static target)
  if(NOT PLATOON_SANITIZE)
    target_link_options(${target} PRIVATE -static LINKER:--gc-sections ${PLATOON_STATIC_OPTIONS})
  endif()
endfunction()

# platoon_module(NAME [PIECEMEAL] SOURCES ... [PUBLIC ...] [PRIVATE ...]): the library of one folder
# of src/. A PIECEMEAL one keeps an object for each file, since some programs must link only a part.
function(platoon_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PIECEMEAL" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(platoon_${name} STATIC ${arg_SOURCES})
  if(arg_PIECEMEAL)
    set_target_properties(platoon_${name} PROPERTIES UNITY_BUILD OFF)
  endif()
  target_include_directories(platoon_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src
                                                    ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(platoon_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()
