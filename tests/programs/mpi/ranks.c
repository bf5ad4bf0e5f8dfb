// An MPI program that prints each rank's global and local rank, and the sum of all ranks. An
// argument (abort, leave, err or die) makes the last rank fail in that way, and `wait` makes all
// wait for SIGTERM. Arguments apply only in the job's first attempt.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <mpi.h>

static volatile sig_atomic_t is_stopping = 0;

static void on_stop(int signal_number) { is_stopping = signal_number; }

// Over UCX's TCP, MPICH 4.0 hangs in MPI_Finalize, under any launcher, unless all pairs of ranks
// have exchanged messages and no rank enters it while another is still in a call.
static void leave_together(int rank, int size) {
  int sent[64] = {0}, received[64];
  char name[64];
  MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
  for (int step = 0; step < size; ++step) {
    snprintf(name, sizeof name, "%s.%d", getenv("PLATOON_JOB_ID"), (rank + step) % size);
    if (step == 0) fclose(fopen(name, "w"));
    while (access(name, F_OK) != 0) usleep(1000);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, size, local_rank, local_size, sum;
  MPI_Comm host;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &local_rank);
  MPI_Comm_size(host, &local_size);

  const char* action = argc > 1 && atoi(getenv("TORCHELASTIC_RESTART_COUNT")) == 0 ? argv[1] : "";
  if (rank == size - 1) {
    if (strcmp(action, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
    if (strcmp(action, "leave") == 0) _exit(0);
    if (strcmp(action, "err") == 0) MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
    if (strcmp(action, "die") == 0) raise(SIGKILL);
  }
  if (strcmp(action, "wait") == 0) {
    signal(SIGTERM, on_stop);
    puts("waiting");
    fflush(stdout);
    while (!is_stopping) usleep(10000);
  }

  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%d of %d, %d of %d here, sum %d\n", rank, size, local_rank, local_size, sum);
  fflush(stdout);
  MPI_Comm_free(&host);
  leave_together(rank, size);
  MPI_Finalize();
  return 0;
}
