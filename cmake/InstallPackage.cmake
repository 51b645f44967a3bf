# Installs the library, the header, and what find_package(Pumice) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Pumice)
install(TARGETS onnxruntime_ep_pumice EXPORT PumiceTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/pumice TYPE INCLUDE)
install(EXPORT PumiceTargets NAMESPACE Pumice:: DESTINATION ${package_dir})
# The API only grows, so any later version will do.
write_basic_package_version_file(PumiceConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/PumiceConfig.cmake ${PROJECT_BINARY_DIR}/PumiceConfigVersion.cmake DESTINATION ${package_dir})
