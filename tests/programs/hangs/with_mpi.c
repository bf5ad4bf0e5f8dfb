// Run as `with_mpi WHERE WHAT [SECONDS]`, like the Python programs beside it.

#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void load_batch(const char* what, int seconds) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static volatile int is_ready = 0;
  int ends[2];
  if (strcmp(what, "lock") == 0) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_lock(&mutex);  // at: lock
  }
  if (strcmp(what, "blocked_file") == 0 && pipe(ends) == 0) {
    is_ready = (int)read(ends[0], ends, 1);  // at: blocked_file
  }
  if (strcmp(what, "frozen") == 0) raise(SIGSTOP);  // at: frozen
  if (strcmp(what, "busy_loop") == 0) {
    while (!is_ready) continue;  // at: busy_loop
  }
  const time_t end = time(NULL) + seconds;
  while (time(NULL) < end) is_ready += rand();
}

int main(int count, char** arguments) {
  const char* what = arguments[2];
  const int seconds = count > 3 ? atoi(arguments[3]) : 0;
  int rank = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  puts("training");
  fflush(stdout);
  for (int step = 0; step < 6 || seconds == 0; ++step) {
    int total = step;
    if (rank == 1 && strcmp(what, "slow") == 0) usleep(300000);  // at: slow
    if (rank == 1 && step == 3 && strcmp(what, "skipped") == 0) break;
    if (rank == 1 && step == 3) load_batch(what, seconds);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // waits: all_reduce
  }
  MPI_Barrier(MPI_COMM_WORLD);  // at: skipped
  return MPI_Finalize();
}
