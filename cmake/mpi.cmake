# samovar_mpi joins a job of several ranks. Plain MPI through its C interface, so that any implementation serves.
option(SAMOVAR_MPI "Build with MPI, if it is installed" ON)
if(SAMOVAR_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3.0 QUIET COMPONENTS CXX)
endif()

if(NOT SAMOVAR_MPI OR NOT MPI_CXX_FOUND)
  add_library(samovar_mpi STATIC src/cluster/mpi/absent/absent.cpp)
  target_link_libraries(samovar_mpi PUBLIC samovar_cluster)
  return()
endif()

samovar_part(cluster/mpi PUBLIC samovar_cluster PRIVATE MPI::MPI_CXX)
if(SAMOVAR_FOR_LINT)
  target_sources(samovar_mpi PRIVATE src/cluster/mpi/absent/absent.cpp)
endif()
