# The toolchain of the tarball and the wheels: conda-forge's compilers, against glibc 2.28.
#   cmake --toolchain packaging/portable.cmake -DPLATOON_MACHINE=aarch64
# `scripts/setup portable` installs all that it names.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PLATOON_MACHINE)
get_filename_component(portable ${CMAKE_CURRENT_LIST_DIR}/../.cache/portable ABSOLUTE)
set(PLATOON_SYSROOT ${portable}/${PLATOON_MACHINE})
set(shared ${portable}/${PLATOON_MACHINE}-libraries)
set(triplet ${PLATOON_MACHINE}-linux-gnu)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${PLATOON_MACHINE})
set(CMAKE_C_COMPILER ${portable}/compilers/bin/${PLATOON_MACHINE}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${portable}/compilers/bin/${PLATOON_MACHINE}-conda-linux-gnu-g++)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${PLATOON_SYSROOT}/usr/include
    ${PLATOON_SYSROOT}/usr/include/${triplet} ${shared}/include)

set(CMAKE_PREFIX_PATH ${PLATOON_SYSROOT}/usr ${shared})
set(CMAKE_LIBRARY_ARCHITECTURE ${triplet})
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
set(ENV{PKG_CONFIG_LIBDIR} ${PLATOON_SYSROOT}/usr/lib/pkgconfig:${PLATOON_SYSROOT}/usr/lib/${triplet}/pkgconfig)
set(PLATOON_PY_SPY ${PLATOON_SYSROOT}-py-spy/bin/py-spy CACHE FILEPATH "")

set(flags "-static-libstdc++ -pthread -L${PLATOON_SYSROOT}/usr/lib/${triplet} -L${shared}/lib")
string(APPEND flags " -Wl,--as-needed,-rpath-link=${shared}/lib")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${flags} -Wl,--exclude-libs=ALL,--allow-shlib-undefined")
# libplatoon hides its libstdc++ with its own list of exports.
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${PLATOON_SYSROOT}/usr/lib/exception-state.so ${flags}")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${CMAKE_SHARED_LINKER_FLAGS_INIT} -Wl,--exclude-libs=ALL")
# Before glibc 2.34, libstdc++ refers to threads weakly, which takes nothing from an archive.
set(PLATOON_STATIC_OPTIONS LINKER:--whole-archive,-lpthread,--no-whole-archive)
