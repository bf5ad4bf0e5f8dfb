// An MPI program that prints each rank's global and local rank, and the sum of all ranks. An
// argument (abort, leave, err or die) makes the last rank fail in that way, and `wait` makes all
// wait for SIGTERM. `spawn` and `ports` make communicators in those ways. Arguments apply
// only in the job's first attempt.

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

// Rank 0 accepts the connection of the last rank.
static void meet_at_port(int rank, int size) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm other;
  if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
  MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (rank == 0) MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
  if (rank == size - 1) MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
  if (rank == 0 || rank == size - 1) MPI_Comm_disconnect(&other);
}

static void make_communicator(const char* action, int rank, int size) {
  MPI_Comm made;
  if (strcmp(action, "ports") == 0) meet_at_port(rank, size);
  if (strcmp(action, "spawn") == 0) {
    MPI_Comm_spawn("/bin/true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &made,
                   MPI_ERRCODES_IGNORE);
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
  make_communicator(action, rank, size);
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
